"""Claims that span trials, and how a claim stands in a project's protocol. No numerical library is imported here."""

from typing import Annotated, Literal

from pydantic import Field

from fairtrial.config.settings import Settings


class SpanningClaim(Settings):
    """A statement about the mean gain over several data sets."""

    statement: str
    parts: tuple[str, ...] = Field(min_length=2)  # claims of one comparison each, written as STUDY.TRIAL.CLAIM
    primary: bool = False  # the summary marks it, and shows it first
    # A paper's own gain, to set beside the interval: in the metric's units, or a share of the control's gap, as `23%`.
    published: (
        Annotated[float, Field(allow_inf_nan=False)] | Annotated[str, Field(pattern=r"^\d+(\.\d+)?%$")] | None
    ) = None


class Standing(Settings):
    """Whether a claim was fixed before there were results."""

    kind: Literal["fixed_beforehand", "changed", "added", "not_recorded"]
    changed: tuple[str, ...] = ()  # what, such as the margin
    looks: int = 0  # how many other sets of seeds had results before
    seeds: Literal["", "added", "changed"] = ""


class TrialStanding(Settings):
    claims: dict[str, Standing] = Field(default={})
    withdrawn: tuple[str, ...] = ()  # the statements of claims that had results, and were then taken out

    def looks(self) -> dict[str, int]:
        return {name: claim.looks for name, claim in self.claims.items() if claim.looks}


class ResolvedSpanningClaim(Settings):
    """What the summary is told of a claim that spans trials."""

    claim: SpanningClaim
    data_sets: dict[str, str]  # of each part. Parts that may share patients or fitted models have the same
    standing: Standing | None = None
