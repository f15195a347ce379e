"""An arm against a control or a target on one quantity: its row, and what stands in the way of an outcome."""

from math import inf

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, as_text, marked
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.evaluation.statistics.differences import Difference, against_control, against_target
from fairtrial.evaluation.statistics.estimates import MeasuredArm, lost_draws
from fairtrial.evaluation.statistics.gains import Ends
from fairtrial.evaluation.statistics.inference import ALPHA, next_level
from fairtrial.evaluation.statistics.quantities import Quantity, in_group
from fairtrial.evaluation.statistics.variances import ENOUGH_RUNS
from fairtrial.evaluation.verdicts.arm_guards import at_chance, below_majority
from fairtrial.evaluation.verdicts.assessment import Assessment, Evidence, Request
from fairtrial.evaluation.verdicts.guards import guard_fairness
from fairtrial.evaluation.verdicts.measured import MeasuredCondition
from fairtrial.evaluation.verdicts.outcomes import NO_GAP, NOTHING, RUNS, SUBJECTS, VOID, WORKING_ARM
from fairtrial.evaluation.warnings import Caution


def compare(measured: MeasuredCondition, request: Request, *, pipeline: bool) -> Assessment:
    key, named = request.key, [name for name in (request.arm, request.control) if name]
    row = {"claim": request.claim, "condition": measured.title, "arm": request.arm, "control": request.control}
    row |= key._asdict()
    asked = {"margin": None if request.share else request.margin, "margin_share": request.share, "level": request.level}
    found = Assessment(request, row | asked | {"expect": request.expect})
    found.next_level = next_level(request.level) if pipeline else request.level
    if absent := [name for name in named if not measured.has(name, key.finding)]:
        return found.without_verdict(f"{marked('arm', absent[0])} was not run in this condition")
    arms = [measured.arms[name] for name in named]  # the arm, and its control if it has one
    found.warnings += [*(one for name in named for one in measured.warnings(name, key)), measured.leak]
    if request.claim == POSITIVE_CONTROL:  # it may well read planted notes, say
        found.warnings = [one for one in found.warnings if one and one.kind != Caution.RESERVATION]
    if key.metric == "accuracy" and key.finding in measured.splits:
        found.warnings += [below_majority(arm, measured.split(key.finding).labels, key.finding) for arm in arms]
    _describe_runs(found, measured, arms)
    labels = [f"{marked('arm', name)}: {as_text(measured.labels[name])}" for name in named if measured.labels[name]]
    found.notes[:0] = labels

    if (quantity := measured.quantity(key, *named)) is None:
        what = in_group(key.attribute, key.group)
        if key.finding not in ("", *measured.findings):
            what = f"'{marked('finding', key.finding)}'"
        return found.without_verdict(f"{what} has no test cases", SUBJECTS)
    found.row |= {"aim": "closer to 0" if quantity.is_contrast else quantity.metric.aim, "adjusted": quantity.adjusted}
    if quantity.undefined:
        found.warnings.append(quantity.too_small)
        return found.without_verdict(quantity.undefined, SUBJECTS if quantity.too_small else NOTHING)
    found.notes += quantity.notes
    found.warnings += [request.warning, quantity.left_out, quantity.uneven]
    _record_values(found, arms, quantity)

    if request.control and _are_identical(found, *arms):
        # Not "equivalent": a method that never came into play has not been tried.
        return found.without_verdict("identical predictions on every seed, so there is nothing to compare")
    if quantity.too_small:
        found.warnings.append(quantity.too_small)
        return found.without_verdict(quantity.too_small, SUBJECTS)
    difference = (
        against_control(arms[0], arms[1], quantity) if arms[1:] else against_target(arms[0], quantity, request.target)
    )
    if difference is None:
        return found.without_verdict("no variance: the difference is the same on every seed and in every resample")
    _record_difference(found, difference, quantity)
    _weigh(found, difference, arms[-1], quantity)
    _guard(found, measured, arms, quantity)
    if request.claim and labels:
        return found.without_verdict("a labelled arm cannot settle a claim")
    untested = [name for name in named if measured.warns(name, key.finding, Caution.RESERVATION)]
    if untested and request.claim not in ("", POSITIVE_CONTROL):
        return found.without_verdict(
            f"{marked('arm', untested[0])} is no test of its method, as its warning says", WORKING_ARM
        )
    # Seeds that agree show that the fitted models are all that this training set gives. One seed cannot.
    if request.claim and pipeline and len(arms[0].seeds) * measured.split(key.finding).folds == 1:
        return found.without_verdict("one seed cannot settle a claim about a method", RUNS)
    return found


def _describe_runs(found: Assessment, measured: MeasuredCondition, arms: list[MeasuredArm]) -> None:
    ours, theirs, split = arms[0].seeds, arms[-1].seeds, measured.split(found.request.key.finding)
    if ours != theirs and (len(ours), len(theirs)) != (1, 1):
        raise UserError(
            f"column 'seed': arms are paired by seed, but '{arms[0].name}' has {', '.join(ours)} and '{arms[-1].name}' "
            f"has {', '.join(theirs)}. Keep the seeds that both have; repeat the rows of an arm that no seed affects"
        )
    seeds = len(set(zip(arms[0].originals, arms[-1].originals, strict=True)))
    runs, models = seeds * split.folds, "these fitted models" if arms[1:] else "this fitted model"
    about = models if runs == 1 else "the method" if split.folds > 1 else "the method, on this training set"
    if split.clusters is not None:
        about += ", at new sites"
    elif split.has_sites:
        about += ", at these sites"
    found.row |= {"seeds": seeds, "runs": runs, "about": about}
    if runs == 1:
        why = "all seeds gave the same predictions" if ours[1:] else "one run each" if arms[1:] else "one run"
        found.warn(Caution.FIXED_MODELS, f"{why}, so this speaks of {models} and not of a method")
        found.notes.append("fixed models")
        return
    if seeds < len(ours):
        found.notes.append(f"{len(ours) - seeds} of {len(ours)} seeds repeat another's predictions, and do not count")
    if seeds > 1:
        found.notes += [
            f"{marked('arm', arm.name)} is the same on every seed" for arm in arms if not any(arm.originals)
        ]
    if runs < ENOUGH_RUNS:
        found.warn(Caution.PROVISIONAL, f"only {runs} {'seeds' if runs == seeds else 'runs'}")


def _record_values(found: Assessment, arms: list[MeasuredArm], quantity: Quantity) -> None:
    ours, value, floor = arms[0].values(quantity.key), found.request.target, 0.0
    if found.request.control:
        theirs = arms[1].values(quantity.key)
        value, floor = theirs.value, abs(theirs.bias)
    found.row |= {"difference": ours.value - value, "arm_value": ours.value, "control_value": value}
    found.row["subjects"] = quantity.subjects
    if ours.bias or floor:
        found.row |= {"noise_floor": max(abs(ours.bias), floor), "arm_floor": abs(ours.bias), "control_floor": floor}
    if share := found.request.share:
        found.row["margin"] = share * abs(value)


def _are_identical(found: Assessment, arm: MeasuredArm, control: MeasuredArm) -> bool:
    finding = found.request.key.finding
    seeds = list(zip(arm.runs_of(finding), control.runs_of(finding), strict=True))
    same = sum(all(one.equals(other) for one, other in zip(*outputs, strict=False)) for outputs in seeds)
    if 0 < same < len(seeds):
        text = f"identical predictions on {same} of {len(seeds)} seeds, which count as no difference"
        found.warnings.append(Remark(Caution.IDENTICAL, text))
    return same == len(seeds)


def _record_difference(found: Assessment, difference: Difference, quantity: Quantity) -> None:
    row, effect = found.row, difference.effect
    row["low"], row["high"] = difference.ends(ALPHA)
    share = effect.variance.run_share
    row |= {"detectable": effect.detectable, "standard_error": effect.error, "seed_share": share}
    row["more"] = "seeds" if share > 0.5 else "subjects"
    found.notes.append(lost_draws(effect.values))
    if quantity.is_contrast and found.request.control and effect.p < ALPHA <= difference.p:
        found.notes.append("the contrast moved, but whether towards 0 or past it is not established")


def _weigh(found: Assessment, difference: Difference, control: MeasuredArm, quantity: Quantity) -> None:
    """Set the gain against its margin."""
    request, row, gain, level = found.request, found.row, difference.gain, found.request.level
    margin, closing = row["margin"] or 0, request.control and (quantity.is_contrast or quantity.metric.is_gap)
    if closing and (sizes := _absent_gap(control, quantity)):
        bound = f"that of {marked('arm', control.name)} is at most {sizes(ALPHA)[1]:.3f}"
        gain = gain.within(lambda alpha: (-inf, sizes(alpha)[1]))  # no more can be closed than there is
        found.no_gap = f"{NO_GAP}: {bound}" if request.expect == "better" else ""
        if request.share:
            found.leave_open(f"{NO_GAP}, as far as this trial can tell: {bound}, and the margin is a share of it")
    elif closing and quantity.is_contrast and row["arm_value"] * row["control_value"] < 0:
        moved = f"from {row['control_value']:+.3f} to {row['arm_value']:+.3f}"
        found.warn(Caution.REVERSED, f"{marked('group', quantity.key.group, quantity.key.attribute)} went {moved}")
    beyond = gain.moved(margin), gain.moved(-margin)
    if request.share and difference.scaled:
        beyond = difference.scaled(1 + request.share), difference.scaled(1 - request.share)
    found.evidence = Evidence(gain, *beyond, difference.effect, difference.p)
    found.if_significant = "better" if gain.value > 0 else "worse"
    most = quantity.metric.largest - quantity.metric.least  # few runs give an interval that is wider than the scale
    low, high = gain.interval(level)
    row |= {"gain": gain.value, "gain_low": max(low, -most), "gain_high": min(high, most)}
    row["gain_least"], row["gain_most"] = gain.interval(1)
    row["shown_over"], row["shown_under"] = beyond[0].bounds(level)[0] - margin, beyond[1].bounds(level)[1] + margin


def _absent_gap(arm: MeasuredArm, quantity: Quantity) -> Ends | None:
    """The interval of its gap's size, if that may be 0."""
    key = quantity.key
    if (sizes := arm.size_ends(key)) is None or arm.cancelling(key):
        return None
    absent = sizes(ALPHA)[0] <= 0 if quantity.is_contrast else arm.within_noise(key)
    return sizes if absent else None


def _guard(found: Assessment, measured: MeasuredCondition, arms: list[MeasuredArm], quantity: Quantity) -> None:
    request, metric, between_groups = found.request, quantity.metric, quantity.spans_groups or quantity.is_contrast
    if not metric.direction and not quantity.is_contrast:
        found.if_significant = "undefined"
        found.objection = "the values differ, but neither a higher nor a lower one is better"
        if request.expect != "equivalent":
            found.leave_open(f"neither a higher nor a lower {metric.key.replace('_', ' ')} is better")
    if not metric.calibrated and not found.cannot_fall:
        found.cannot_fall = "this metric's intervals are not calibrated, so it never rules a claim out"
    if between_groups:
        found.warnings += [arm.cancelling(request.key) for arm in arms]
        guard_fairness(found, measured, quantity)
    # Anything beats a model that learnt nothing, and such a model serves all groups alike.
    finding = measured.task_of(request.key.finding)
    if (request.control or between_groups) and at_chance(arms[-1], finding, len(measured.split(finding).classes)):
        name = marked("arm", arms[-1].name)
        found.leave_open(f"{VOID}, as {name} is not shown to be better than chance", WORKING_ARM)
