"""The claims that an audit's options stand for, each with its statement."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse, suggest
from fairtrial.evaluation.inputs.predictions import Predictions
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS
from fairtrial.evaluation.metrics.kinds import Task
from fairtrial.evaluation.settings import EVERY_FINDING, Comparison, JudgeSettings
from fairtrial.tables.findings import finding_key

_USUAL_METRIC = {"classes": "auc", "grades": "qwk", "values": "mean"}


@dataclass(frozen=True, kw_only=True)
class Asked:
    """What is claimed of each pair of arms, or of each arm alone."""

    task: Task
    metrics: Sequence[str]  # as METRIC[:ATTRIBUTE[:GROUP]]
    findings: Sequence[str]
    margin: float | str | None
    expect: str
    target: float | None

    def claims(self, pairs: Sequence[Sequence[str]]) -> dict[str, Any]:
        """As the judge's settings hold them. An arm alone has "" for its control."""
        claims = {}
        for (arm, control), finding in product(pairs, self.findings or [""]):
            # A cut, or one grade against the rest, has two classes and so no kappa.
            usual = _USUAL_METRIC["classes" if finding and self.task == "grades" else self.task]
            for metric in self.metrics or [usual]:
                name = " ".join(filter(None, [":".join(filter(None, [arm, control])), metric, finding]))
                claims[name] = self._claim(arm, control, metric, finding)
        return claims

    def _claim(self, arm: str, control: str, metric: str, finding: str) -> dict[str, Any]:
        name, attribute, group = (*metric.split(":", 2), "", "")[:3]
        comparison: dict[str, Any] = {"arm": arm, "control": control, "metric": name, "group": group or None}
        comparison |= {"attribute": [attribute] if attribute else [], "expect": self.expect}
        comparison |= {"margin": self.margin, "target": self.target, "finding": finding or None}
        margin = parse(Comparison, comparison, f"the claim on {metric}").margin

        every = " for every attribute" if name in ATTRIBUTE_METRICS else ""
        what = name + (f" for {attribute} {group}".rstrip() if attribute else every)
        if finding:
            what += ", in every finding" if finding == EVERY_FINDING else f", in {finding}"
        size = f"{margin} of {control}'s gap" if isinstance(margin, str) else margin
        other = control or self.target or 0
        statement = {
            "better": f"{arm} is better than {other} on {what}",
            "no_worse": f"{arm} is no more than {size} worse than {other} on {what}",
            "equivalent": f"{arm} is within {size} of {other} on {what}",
        }[self.expect]
        if self.expect == "better" and margin:  # a real gain that is shown to be under the margin rules the claim out
            statement += f", by an amount that could matter ({size} or more)"
        return {"statement": statement, "comparisons": [comparison]}


def require_claimed_findings(predictions: Predictions, settings: JudgeSettings) -> None:
    """A slip in --finding would otherwise pass for a claim that is open."""
    whole = [one.test for one in predictions.conditions if not one.finding]
    findings = list(dict.fromkeys(one.finding for one in predictions.conditions if one.finding))
    known = [*findings, *(name for test in whole[:1] if len(test.classes) > 2 for name in test.classes)]
    for _, claimed in settings.claimed():
        if claimed.finding and not known:
            raise UserError("--finding names a finding, class, cut or column of values, and this task has only one")
        if claimed.finding not in (None, EVERY_FINDING) and finding_key(claimed.finding) not in map(finding_key, known):
            raise UserError(f"--finding: nothing is called '{claimed.finding}' ({suggest(claimed.finding, known)})")
        has_baseline = any(arm.rpartition("+")[0] in settings.posthoc for arm in (claimed.arm, claimed.control))
        if has_baseline and whole and findings and not claimed.finding:
            raise UserError(f"only a cut has a threshold, so name one, as in --finding '{findings[0]}'")
