"""A smaller gap is a win only if it did not come from a collapse, or at the cost of performance."""

from fairtrial.config.remarks import Remark, marked
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.verdicts.assessment import Assessment, Request
from fairtrial.evaluation.verdicts.measured import MeasuredCondition
from fairtrial.evaluation.warnings import Caution


def guard_fairness(found: Assessment, measured: MeasuredCondition, quantity: Quantity) -> None:
    request, tolerance = found.request, measured.settings.tolerance
    arm, control, metric = request.arm, request.control, quantity.metric
    attribute = marked("attribute", request.key.attribute)
    if quiet := [name for name in (arm, control) if name and measured.arms[name].within_noise(quantity.key)]:
        names = " and of ".join(marked("arm", name) for name in quiet)
        found.warn(Caution.WITHIN_NOISE, f"the {attribute} gap of {names}")
    collapsed = measured.warns(arm, request.key.finding, Caution.NEAR_CONSTANT) and not metric.needs_scores
    if collapsed and (request.expect != "better" or not control):
        found.cannot_hold = "the arm is near-constant, and such a model treats all groups alike"
        if found.if_significant == "better":
            found.if_significant, found.objection = "inconclusive", found.cannot_hold
    if found.if_significant != "better" or not control:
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
    shrank = found.evidence is not None and found.evidence.p < request.level
    if levelled and strict and shrank:
        text = f"the {attribute} gap shrank and no group clearly gained in {METRICS[own].name}"
        found.warn(Caution.LEVELLING_DOWN, text)

    performance = "mean" if "values" in metric.tasks else "auc" if metric.needs_scores else "balanced_accuracy"
    costs = _gains(measured, request, performance, quantity, overall=True)
    harmed = [who for who, (value, _, high) in costs.items() if high < 0 and value < -tolerance]
    if harmed:
        found.warn(Caution.COSTS_PERFORMANCE, f"{METRICS[performance].name} fell ({', '.join(harmed)})")
    if unsure := [who for who, (_, low, _) in costs.items() if low < -tolerance]:
        text = f"a loss of over {tolerance:g} in {METRICS[performance].name} is not ruled out ({', '.join(unsure)})"
        found.if_better.append(Remark(Caution.POSSIBLE_LOSS, text))
    objections = {
        "the arm is near-constant": collapsed,
        "it was levelled down": levelled and strict,
        "performance fell": bool(harmed) and strict,
    }
    if reasons := [reason for reason, applies in objections.items() if applies]:
        found.if_significant = "inconclusive"
        found.objection = f"not counted as a win, because {' and '.join(reasons)}"
        if request.expect == "better" and shrank:
            found.cannot_hold = f"the gap shrank, but it is {found.objection}"


def _gains(
    measured: MeasuredCondition, request: Request, metric: str, compared: Quantity, *, overall: bool
) -> dict[str, tuple[float, ...]]:
    """Each compared group's change in a metric, as (value, low, high), where positive is good."""
    gains = {}
    attribute, finding = compared.key.attribute, compared.key.finding
    if Key(metric, finding=finding) not in measured.quantities:  # a class has no balanced accuracy of its own
        finding = measured.task_of(finding)
    keys = [Key(metric, attribute, group, finding) for group in compared.members]
    for key in [Key(metric, finding=finding), *keys] if overall else keys:
        quantity = measured.quantity(key, request.arm, request.control)
        if quantity is None or quantity.undefined:
            continue
        who = marked("group", key.group, attribute) if key.group else "overall"
        gains[who] = measured.change(request.arm, request.control, quantity)
    return gains
