"""What to measure and what to claim. Every stage loads this module, so it imports no numerical library."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from fairtrial.config.errors import UserError
from fairtrial.config.settings import Settings, suggest
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.tables.names import column_name

POSITIVE_CONTROL = "positive_control"  # its name among the claims
EVERY_FINDING = "all"
TOLERANCE = 0.01


def parts(attribute: str) -> list[str]:
    """The columns of an attribute: one, or several for an intersection such as `sex x age`."""
    return re.split(r"\s+x\s+", attribute.strip())


def _known_metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"unknown metric '{name}' ({suggest(name, METRICS)})")
    return name


def _pair(text: str) -> str:
    arm, _, control = text.partition(":")
    if not arm or not control or ":" in control or arm == control:
        raise ValueError("expected ARM:CONTROL, with two different arms")
    return text


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _margin(value: Any) -> float | str:
    text = str(value).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError("expected a number, or a share of the control's gap such as 25%") from None
    if not 0 < size < (100 if text.endswith("%") else inf):
        raise ValueError("a margin must be over 0, and a share under 100%")
    return f"{size:g}%" if text.endswith("%") else size


MetricKey = Annotated[str, AfterValidator(_known_metric)]
Expectation = Literal["better", "no_worse", "equivalent"]
OperatingPoint = dict[Literal["sensitivity", "specificity"], Annotated[float, Field(gt=0, le=1)]]
Share = Annotated[float, Field(gt=0, lt=1)]
# In the metric's own units, or a share of the control's gap, such as `25%`.
Margin = Annotated[float | str, BeforeValidator(_margin)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Comparison(Settings):
    """An arm against a control, on one metric; or one arm against a fixed `target`.

    Without `attribute`, a per-group metric is taken overall and a per-attribute metric on every attribute. With it, a
    per-group metric is taken in `group` (a group, or a signed contrast `A - B`), or else in every group.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    arm: str
    control: str = ""
    metric: MetricKey
    attribute: Names = ()
    group: str | None = None
    condition: str | None = None
    margin: Margin | None = None
    cohort: str | None = None  # one of the trial's external cohorts; by default its own
    expect: Expectation = "better"
    target: Annotated[float, Field(allow_inf_nan=False)] | None = None  # without a control; 0 for a gap or a contrast
    finding: str | None = None  # a finding, class, cut or column of values, or `all`; by default the whole task
    adjust: Names | None = None  # for a contrast, in place of the judge's `adjust`

    @property
    def aims_at_zero(self) -> bool:
        return METRICS[self.metric].is_gap or " - " in (self.group or "")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.arm == self.control:
            raise ValueError(f"'{self.arm}' is both the arm and the control")
        if self.group is not None and self.metric in ATTRIBUTE_METRICS:
            raise ValueError(f"{self.metric} spans all groups of an attribute, so it takes no group")
        if self.group is not None and len(self.attribute) != 1:
            raise ValueError("a group needs exactly one attribute")
        if self.expect != "better" and self.margin is None:
            raise ValueError(f"`expect: {self.expect}` needs a `margin`")
        metric = METRICS[self.metric]
        if isinstance(self.margin, str) and not (self.control and self.aims_at_zero):
            raise ValueError(
                "a margin in % is a share of the control's gap, so it needs a control and a gap or contrast"
            )
        if isinstance(self.margin, float) and self.margin >= 1 and metric.largest < inf:
            raise ValueError(f"a margin on {self.metric} must be less than 1")
        if self.target is not None and not metric.least <= self.target <= metric.largest:
            raise ValueError(f"a target for {self.metric} must lie between {metric.least:g} and {metric.largest:g}")
        if self.adjust and " - " not in (self.group or ""):
            raise ValueError("only a contrast, `group: A - B`, can be adjusted")
        if self.control and self.target is not None:
            raise ValueError("give a `control` or a `target`, not both")
        if not self.control and self.target is None and not self.aims_at_zero:
            raise ValueError(f"give a `control`, or a `target` for {self.metric}")
        if not self.control and self.aims_at_zero and not self.target and self.expect == "better":
            raise ValueError("no gap is better than 0: use `expect: equivalent` with a `margin`, or give a `target`")
        return self


class Claim(Settings):
    """A statement that holds only if all its comparisons do."""

    statement: str
    comparisons: tuple[Comparison, ...] = Field(min_length=1)


class JudgeSettings(Settings):
    """The `judge` section of a trial.

    Cut points 40 and 60 give the groups `<40`, `40 to <60` and `>=60`. An arm in `posthoc` gains the arms `ARM+tuned`,
    `ARM+by_ATTRIBUTE` and, for each METHOD compared with it, `ARM+at_METHOD`; claims may name them.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    attributes: tuple[str, ...] | None = None
    bins: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    contrasts: dict[str, tuple[str, str]] = Field(default_factory=dict)
    compare: tuple[Annotated[str, AfterValidator(_pair)], ...] = ()
    metrics: tuple[MetricKey, ...] = ("auc",)
    margin: Margin | None = None  # of the exploratory comparisons
    posthoc: tuple[str, ...] = ()
    resamples: int = Field(default=2000, ge=100, le=20_000)
    claims: dict[str, Claim] = Field(default_factory=dict)
    operating_point: OperatingPoint = Field(default_factory=dict)  # gives each `posthoc` arm ARM+sensitivity, say
    positive_control: Comparison | None = None  # unless it holds, no claim is ruled out for want of a gain
    # The loss of AUC or balanced accuracy, overall or in a group, that a smaller gap may cost and still be a win.
    tolerance: Annotated[float, Field(gt=0)] = TOLERANCE
    cluster: str | None = None  # a column, such as the site: claims are then about new ones
    adjust: Names = ()  # columns over whose strata the claimed contrasts are standardised
    prevalence: Share | None = None  # to which `ppv` and `npv` are reweighted
    risk: Share | None = None  # the threshold of `net_benefit`
    lower_is_better: bool = False  # of a number for each case
    per_subject: Literal["mean", "max"] | None = None  # score subjects, from the scores of their images

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.positive_control and POSITIVE_CONTROL in self.claims:
            raise ValueError(f"the name {POSITIVE_CONTROL} is taken: rename that claim")
        if self.operating_point and not self.posthoc:
            raise ValueError("an operating point is applied to the arms under `posthoc`, so name some")
        return self

    def all_claims(self) -> dict[str, Claim]:
        """With the positive control, which is judged as one more."""
        if self.positive_control is None:
            return self.claims
        statement = "Positive control: the trial finds what is known to be there"
        return self.claims | {POSITIVE_CONTROL: Claim(statement=statement, comparisons=(self.positive_control,))}

    @field_validator("bins")
    @classmethod
    def _rising(cls, bins: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        for name, cuts in bins.items():
            if not cuts or any(low >= high for low, high in pairwise(cuts)):
                raise ValueError(f"the cut points of {name} must be one or more rising numbers")
        return bins

    @field_validator("contrasts")
    @classmethod
    def _two_groups(cls, contrasts: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        for name, (first, second) in contrasts.items():
            if first.casefold() == second.casefold():
                raise ValueError(f"the contrast of {name} needs two different groups")
        return contrasts

    def claimed(self) -> Iterator[tuple[str, Comparison]]:
        """Every declared comparison, with the name of its claim."""
        for name, claim in self.all_claims().items():
            for comparison in claim.comparisons:
                yield name, comparison

    def on_cohort(self, cohort: str | None, columns: Collection[str] = ()) -> Self:
        """What applies to the trial's own cohort, which is None, or to an external one with these attributes."""
        claims = {
            name: claim.model_copy(update={"comparisons": own})
            for name, claim in self.all_claims().items()
            if (own := tuple(one for one in claim.comparisons if one.cohort == cohort))
        }
        # A pair that is claimed on one cohort is explored on the others.
        elsewhere = [f"{one.arm}:{one.control}" for _, one in self.claimed() if one.cohort != cohort and one.control]
        changes: dict[str, Any] = {"claims": claims, "positive_control": None, "compare": (*self.compare, *elsewhere)}
        if cohort is not None:

            def present(attribute: str) -> bool:
                return all(column_name(part) in columns for part in parts(attribute))

            changes["attributes"] = self.attributes and tuple(filter(present, self.attributes))
            changes["bins"] = {name: cuts for name, cuts in self.bins.items() if present(name)}
            changes["contrasts"] = {}  # its groups may be others
            changes["cluster"] = self.cluster if self.cluster and present(self.cluster) else None
            # A contrast that is claimed there needs all its strata, or it would be another claim.
            contrasts = [one for claim in claims.values() for one in claim.comparisons if " - " in (one.group or "")]
            if all(one.adjust is not None for one in contrasts):
                changes["adjust"] = tuple(filter(present, self.adjust))
        return self.model_copy(update=changes)

    def pairs(self) -> list[tuple[str, str]]:
        """Every (arm, control) that is compared, the claimed ones first."""
        claimed = [(comparison.arm, comparison.control) for _, comparison in self.claimed() if comparison.control]
        further = [(arm, control) for arm, control in (pair.split(":", 1) for pair in self.compare)]
        return list(dict.fromkeys(claimed + further))

    def named_arms(self) -> list[str]:
        claimed = [comparison.arm for _, comparison in self.claimed()]
        return list(dict.fromkeys([*(arm for pair in self.pairs() for arm in pair), *claimed]))

    def named_attributes(self) -> list[str]:
        """The attributes that are listed, contrasted or claimed, intersections included."""
        claimed = [name for _, comparison in self.claimed() for name in comparison.attribute]
        return list(dict.fromkeys([*(self.attributes or ()), *self.contrasts, *claimed]))

    def adjusted_for(self) -> list[str]:
        """The columns that any contrast is adjusted for."""
        return list(dict.fromkeys([*self.adjust, *(name for _, one in self.claimed() for name in one.adjust or ())]))

    def columns(self) -> set[str]:
        """The attribute columns that these settings name."""
        return {column for name in self.named_attributes() for column in parts(name)} | set(self.bins)

    def needed_columns(self) -> set[str]:
        """Those, and the columns of the clusters and the strata."""
        strata = {column for name in self.adjusted_for() for column in parts(name)}
        return self.columns() | strata | ({self.cluster} if self.cluster else set())

    def check(self, arms: Collection[str], conditions: Collection[str]) -> None:
        """Refuse a name that is none of the trial's arms, post-hoc baselines or conditions."""
        for arm in self.posthoc:
            if arm not in arms:
                raise UserError(f"posthoc names the unknown arm '{arm}' ({suggest(arm, arms)})")
        known = list(arms)
        for base in self.posthoc:
            known += [f"{base}+tuned", *(f"{base}+by_{column_name(column)}" for column in sorted(self.columns()))]
            known += [f"{base}+{metric}" for metric in self.operating_point]
            known += [f"{base}+at_{arm}" for arm in arms if arm != base]
        for pair in [*self.pairs(), *((arm,) for arm in self.named_arms())]:
            for arm in pair:
                # With no list of attributes, only the predictions can tell which per-group baselines exist.
                open_ended = self.attributes is None and arm.partition("+by_")[0] in self.posthoc
                if arm not in known and not open_ended:
                    raise UserError(
                        f"the comparison {':'.join(pair)} names the unknown arm '{arm}' ({suggest(arm, known)})"
                    )
        for name, comparison in self.claimed():
            if comparison.condition is not None and comparison.condition not in conditions:
                hint = suggest(comparison.condition, filter(None, conditions))
                raise UserError(f"the claim '{name}' names the unknown condition '{comparison.condition}' ({hint})")
