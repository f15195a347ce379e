"""A smaller gap is a win only if it did not come from a collapse, or at the cost of performance."""

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.statistics.inference import ALPHA
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.verdicts.findings import Finding, Request
from fairtrial.evaluation.verdicts.measured import MeasuredCondition
from fairtrial.evaluation.warnings import Caution

TOLERATED_LOSS = 0.01  # of performance in a fairness win, where no margin is declared


def guard_fairness(finding: Finding, measured: MeasuredCondition, request: Request, quantity: Quantity) -> None:
    arm, control, metric, attribute = request.arm, request.control, quantity.metric, request.key.attribute
    if quiet := [name for name in (arm, control) if name and measured.arms[name].within_noise(quantity)]:
        finding.warn(Caution.WITHIN_NOISE, f"the {attribute} gap of {' and of '.join(quiet)}")
    collapsed = measured.warns(arm, Caution.NEAR_CONSTANT) and not metric.needs_scores
    if collapsed and (request.expect != "better" or not control):
        finding.obstacle = "the arm is near-constant, and such a model treats all groups alike"
        if finding.if_significant == "better":
            finding.if_significant, finding.objection = "inconclusive", finding.obstacle
    if finding.if_significant != "better" or not control:
        return
    bases = metric.built_on or (metric.key,)
    own = bases[0] if len(bases) == 1 and METRICS[bases[0]].direction else "balanced_accuracy"
    changes = _gains(measured, request, own, quantity, overall=False)
    gained = any(low > 0 for _, low, _ in changes.values())
    lost = any(high < 0 for _, _, high in changes.values())
    values = [value for value, _, _ in changes.values()]
    levelled = not gained and (lost or (min(values, default=0) < 0 and max(values) <= 0))
    # The worst cell cannot rise by levelling down, and raising it is meant to cost the best ones something.
    strict = metric.over_classes != "lowest"
    if levelled and strict:
        finding.warn(Caution.LEVELLING_DOWN, f"the {attribute} gap shrank and no group gained in {METRICS[own].name}")

    performance = "auc" if metric.needs_scores else "balanced_accuracy"
    tolerance = request.margin or TOLERATED_LOSS
    costs = _gains(measured, request, performance, quantity, overall=True)
    harmed = [who for who, (value, _, high) in costs.items() if high < 0 and value < -tolerance]
    if harmed:
        finding.warn(Caution.COSTS_PERFORMANCE, f"{METRICS[performance].name} fell ({', '.join(harmed)})")
    if unsure := [who for who, (_, low, _) in costs.items() if low < -tolerance]:
        text = f"a loss of over {tolerance:g} in {METRICS[performance].name} is not ruled out ({', '.join(unsure)})"
        finding.if_better.append(Remark(Caution.POSSIBLE_LOSS, text))
    objections = {
        "the arm is near-constant": collapsed,
        "it was levelled down": levelled and strict,
        "performance fell": bool(harmed) and strict,
    }
    if reasons := [reason for reason, applies in objections.items() if applies]:
        finding.if_significant = "inconclusive"
        finding.objection = f"not counted as a win, because {' and '.join(reasons)}"
        if request.expect == "better" and finding.p is not None and finding.p < ALPHA:
            finding.obstacle = f"the gap shrank, but it is {finding.objection}"


def _gains(
    measured: MeasuredCondition, request: Request, metric: str, compared: Quantity, *, overall: bool
) -> dict[str, tuple[float, ...]]:
    """Each compared group's change in a metric, as (value, low, high), where positive is good."""
    gains = {}
    attribute = compared.key.attribute
    keys = [Key(metric, attribute, group) for group in measured.split.attributes[attribute].groups if group != UNKNOWN]
    for key in [Key(metric), *keys] if overall else keys:
        quantity = measured.quantity(key, request.arm, request.control)
        if quantity is None or quantity.undefined or quantity.groups[0] not in (0, *compared.groups):
            continue
        gains[key.group or "overall"] = measured.change(request.arm, request.control, quantity)
    return gains
