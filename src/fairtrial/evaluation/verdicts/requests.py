"""The comparisons that a trial's settings ask for in one condition."""

from collections.abc import Iterator, Mapping

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.attributes import UNKNOWN, attribute_name
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.settings import EVERY_FINDING, Comparison
from fairtrial.evaluation.statistics.inference import level_after
from fairtrial.evaluation.statistics.quantities import Contrast, Key, left_out
from fairtrial.evaluation.verdicts.assessment import Request
from fairtrial.evaluation.verdicts.group_names import claimed_group
from fairtrial.evaluation.verdicts.measured import MeasuredCondition
from fairtrial.tables.findings import finding_key


def requests(measured: MeasuredCondition, condition: str, looks: Mapping[str, int]) -> Iterator[Request]:
    """The claimed ones, and then the exploratory ones."""
    settings = measured.settings
    claimed: dict[Request, None] = {}
    for name, one in settings.claimed():
        if one.condition in (None, condition):
            asked = one.margin, one.expect, one.target or 0
            for finding in _claimed_findings(measured, one):
                for key, warning in _claimed_keys(measured, one, finding):
                    claimed[
                        Request(name, one.arm, one.control, key, *asked, warning, level_after(looks.get(name, 0)))
                    ] = None
    yield from claimed
    done = {(request.arm, request.control, request.key) for request in claimed}
    pairs = [pair for pair in settings.pairs() if set(pair) <= set(measured.arms)]
    for arm, control in dict.fromkeys([*pairs, *_baseline_pairs(measured, pairs)]):
        # A claimed gap is read beside each group's own change, and an adjusted contrast beside the raw one.
        behind = {
            (metric, request.key.attribute, request.key.finding)
            for request in claimed
            if (request.arm, request.control) == (arm, control) and request.key.attribute
            for metric in METRICS[request.key.metric].built_on or (request.key.metric,)
        }
        for key, quantity in measured.quantities.items():
            # Of each finding, only the values of all cases are explored.
            wanted = key.metric in settings.metrics and not (key.finding and key.attribute)
            if not wanted and (key.metric, key.attribute, key.finding) not in behind:
                continue
            repeats = quantity.metric.needs_scores and (arm, control) not in pairs  # no threshold changes these
            both = measured.has(arm, key.finding) and measured.has(control, key.finding)
            if both and not repeats and key.group != UNKNOWN and (arm, control, key) not in done:
                fits = not isinstance(settings.margin, str) or quantity.is_contrast or quantity.metric.is_gap
                yield Request("", arm, control, key, settings.margin if fits else None)


def _claimed_findings(measured: MeasuredCondition, comparison: Comparison) -> list[str]:
    """A name that is no finding here, as when it was too rare, stays: its claim is then open."""
    if comparison.finding is None:
        return [""]
    if named := [name for name in measured.findings if finding_key(name) == finding_key(comparison.finding)]:
        return named[:1]
    if not measured.findings:
        raise UserError(f"a claim names the finding '{comparison.finding}', but this task has no findings or classes")
    if comparison.finding == EVERY_FINDING:
        return list(filter(None, measured.splits)) or measured.findings
    return [comparison.finding]


def _claimed_keys(
    measured: MeasuredCondition, comparison: Comparison, finding: str
) -> Iterator[tuple[Key, Remark | None]]:
    """Each with a warning of the groups that its claim leaves out."""
    metric, attributes = comparison.metric, [attribute_name(name) for name in comparison.attribute]
    split, needed = measured.split(finding), METRICS[metric].setting
    if needed and not getattr(measured.settings, needed):
        raise UserError(f"a claim on {metric} needs a `{needed}`")
    if metric in ATTRIBUTE_METRICS and not (attributes := attributes or list(split.attributes)):
        raise UserError(f"{metric} compares groups, but there is no attribute")
    possible = {key.metric for key in measured.quantities if key.finding == finding}
    if possible and metric not in possible:
        raise UserError(f"{metric} has no meaning for {finding or 'this task'} ({suggest(metric, sorted(possible))})")
    if metric in ATTRIBUTE_METRICS:
        yield from ((Key(metric, name, "", finding), None) for name in attributes)
    elif comparison.group is not None:
        group = claimed_group(split, comparison, measured.settings)
        if not comparison.control and comparison.target is None and not isinstance(group, Contrast):
            raise UserError(f"'{group}' is one group and no contrast, so its claim needs a `target`")
        yield Key(metric, attributes[0], group.name if isinstance(group, Contrast) else group, finding), None
    elif not attributes:
        yield Key(metric, finding=finding), None
    else:
        for name in attributes:
            groups = [Key(metric, name, group, finding) for group in split.attributes[name].groups if group != UNKNOWN]
            present = [key for key in groups if key in measured.quantities]
            small = [key for key in present if measured.quantities[key].too_small]
            if small and len(present) - len(small) >= 2:
                yield from ((key, left_out(name, [one.group for one in small])) for key in present if key not in small)
            else:
                # An attribute with no known group must leave the claim undefined, not pass unseen.
                yield from ((key, None) for key in present or [Key(metric, name, "any group", finding)])


def _baseline_pairs(measured: MeasuredCondition, pairs: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Each post-hoc baseline stands in for its arm as a control, and is itself compared with that arm."""
    for baseline, (base, *method) in measured.baselines.items():
        rivals = [arm for arm, control in pairs if control == base and arm not in measured.baselines]
        yield from ((arm, baseline) for arm in method or rivals)
        if not method:
            yield baseline, base
