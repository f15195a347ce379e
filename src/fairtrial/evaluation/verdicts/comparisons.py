"""An arm against a control or a target on one quantity: the difference, its gain, and its verdict."""

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, as_text
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.evaluation.statistics.estimates import MeasuredArm, lost_draws
from fairtrial.evaluation.statistics.gains import SURE, Ends, Gain, sign_is_unsure
from fairtrial.evaluation.statistics.inference import ALPHA, Effect, Interval, Resampled
from fairtrial.evaluation.statistics.quantities import Quantity
from fairtrial.evaluation.verdicts.decisions import NOTHING, RUNS, SUBJECTS, WORKING_ARM
from fairtrial.evaluation.verdicts.findings import Finding, Request
from fairtrial.evaluation.verdicts.guards import guard_fairness
from fairtrial.evaluation.verdicts.measured import MeasuredCondition
from fairtrial.evaluation.warnings import Caution

SEEDS = 5  # with fewer runs, a verdict is provisional


def compare(measured: MeasuredCondition, request: Request, *, pipeline: bool) -> Finding:
    key, named = request.key, [name for name in (request.arm, request.control) if name]
    row = {"claim": request.claim, "condition": measured.title, "arm": request.arm, "control": request.control}
    finding = Finding(row | key._asdict() | {"margin": request.margin, "expect": request.expect})
    if absent := [name for name in named if name not in measured.arms]:
        return finding.without_verdict(f"{absent[0]} was not run in this condition")
    arms = [measured.arms[name] for name in named]  # the arm, and its control if it has one
    finding.warnings += [*(warning for name in named for warning in measured.warnings[name]), measured.leak]
    runs = _describe_runs(finding, arms, measured.split.folds)
    labels = [f"{name}: {as_text(measured.labels[name])}" for name in named if measured.labels[name]]
    finding.notes[:0] = labels

    quantity = measured.quantity(key, *named)
    if quantity is None:
        return finding.without_verdict(f"{key.attribute} '{key.group}' has no test cases", SUBJECTS)
    finding.row["aim"] = "closer to 0" if quantity.is_contrast else quantity.metric.aim
    if quantity.undefined:
        finding.warnings.append(quantity.too_small)
        return finding.without_verdict(quantity.undefined, SUBJECTS if quantity.too_small else NOTHING)
    finding.notes += quantity.notes
    finding.warnings += [request.warning, quantity.left_out, quantity.uneven]
    _record_values(finding, arms, request, quantity)

    if request.control and _are_identical(finding, *arms):
        # Not "equivalent": a method that never came into play has not been tried.
        return finding.without_verdict("identical predictions on every seed, so there is nothing to compare")
    if quantity.too_small:
        finding.warnings.append(quantity.too_small)
        return finding.without_verdict(quantity.too_small, SUBJECTS)
    (_against_control if request.control else _against_target)(finding, arms, request, quantity)
    if finding.gain is None:
        return finding.without_verdict("no variance: the difference is the same on every seed and in every resample")
    if not quantity.metric.direction and not quantity.is_contrast:
        finding.if_significant = "undefined"
        finding.objection = "the rates differ, but neither a higher nor a lower one is better"
        if request.expect != "equivalent":
            finding.gain, finding.obstacle = (
                None,
                f"neither a higher nor a lower {key.metric.replace('_', ' ')} is better",
            )
    if quantity.spans_groups or quantity.is_contrast:
        guard_fairness(finding, measured, request, quantity)
    if request.claim and labels:
        return finding.without_verdict("a labelled arm cannot settle a claim")
    untested = [name for name in named if measured.warns(name, Caution.RESERVATION)]
    if untested and request.claim not in ("", POSITIVE_CONTROL):
        return finding.without_verdict(f"{untested[0]} is no test of its method, as its warning says", WORKING_ARM)
    if request.claim and pipeline and runs == 1:
        return finding.without_verdict("one seed cannot settle a claim about a method", RUNS)
    return finding


def _describe_runs(finding: Finding, arms: list[MeasuredArm], folds: int) -> int:
    seeds = _paired_seeds(arms[0], arms[-1])
    runs = seeds * folds
    finding.row |= {"seeds": seeds, "runs": runs}
    if runs == 1:
        which = (
            "one run each, so this speaks of these two models" if arms[1:] else "one run, so this speaks of this model"
        )
        finding.warn(Caution.FIXED_MODELS, f"{which} and not of a method")
        finding.notes.append("fixed models")
        return runs
    if seeds > 1:
        finding.notes += [f"{arm.name} is the same on every seed" for arm in arms if arm.ignores_seed]
    if runs < SEEDS:
        finding.warn(Caution.PROVISIONAL, f"only {runs} {'seeds' if runs == seeds else 'runs'}")
    return runs


def _paired_seeds(arm: MeasuredArm, control: MeasuredArm) -> int:
    ours, theirs = list(arm.runs), list(control.runs)
    if ours != theirs and (len(ours), len(theirs)) != (1, 1):
        raise UserError(
            f"column 'seed': arms are paired by seed, but '{arm.name}' has {', '.join(ours)} and '{control.name}' "
            f"has {', '.join(theirs)}. Keep the seeds that both have; repeat the rows of an arm that no seed affects"
        )
    return len(ours)


def _record_values(finding: Finding, arms: list[MeasuredArm], request: Request, quantity: Quantity) -> None:
    ours = arms[0].values(request.key)
    value, floor = request.target, 0.0
    if request.control:
        theirs = arms[1].values(request.key)
        value, floor = theirs.value, abs(theirs.bias)
    finding.row |= {"difference": ours.value - value, "arm_value": ours.value, "control_value": value}
    finding.row["subjects"] = quantity.subjects
    if ours.bias or floor:
        finding.row |= {"noise_floor": max(abs(ours.bias), floor), "arm_floor": abs(ours.bias), "control_floor": floor}


def _are_identical(finding: Finding, arm: MeasuredArm, control: MeasuredArm) -> bool:
    pairs = list(zip(arm.runs.values(), control.runs.values(), strict=True))
    same = sum(ours.equals(theirs) for ours, theirs in pairs)
    if 0 < same < len(pairs):
        text = f"identical predictions on {same} of {len(pairs)} seeds, which count as no difference"
        finding.warnings.append(Remark(Caution.IDENTICAL, text))
    return same == len(pairs)


def _record_test(finding: Finding, request: Request, effect: Effect, ends: Ends) -> None:
    row = finding.row
    row["low"], row["high"] = ends(ALPHA)
    row |= {"detectable": effect.detectable, "standard_error": effect.error, "seed_share": effect.seed_share}
    row["more"] = "seeds" if effect.seed_share > 0.5 else "subjects"
    finding.notes.append(lost_draws(effect.values))
    if request.margin is not None and not METRICS[request.key.metric].is_gap:  # two one-sided tests
        finding.equivalent = max(np.abs(ends(2 * ALPHA))) < request.margin


def _record_gain(finding: Finding, interval: Interval | None = None) -> None:
    """`interval` is the gain's at 95%. By default it is that of the difference, turned so that higher is better."""
    assert finding.gain
    row, metric = finding.row, METRICS[finding.row["metric"]]
    if interval is None:
        interval = (-row["high"], -row["low"]) if metric.direction < 0 else (row["low"], row["high"])
    most = metric.largest  # few runs give an interval that is wider than the scale
    row["gain"], (row["gain_low"], row["gain_high"]) = finding.gain.value, np.clip(interval, -most, most)
    row["shown_over"], row["shown_under"] = finding.gain.bounds(ALPHA)


def _against_control(finding: Finding, arms: list[MeasuredArm], request: Request, quantity: Quantity) -> None:
    key = request.key
    ours, theirs = (arm.values(key) for arm in arms)
    effect = Effect(ours - theirs, quantity.sample_size, quantity.unit)
    # Arms that make the same calls on every case are alike, as far as unseen failures allow.
    if not effect.varies and (effect.value or not effect.unit):
        return
    _record_test(finding, request, effect, effect.interval)
    sizes = None
    if quantity.is_contrast:
        sizes = _compare_sizes(finding, ours, theirs, quantity)
        if effect.p < ALPHA <= (finding.p or 0):
            finding.notes.append("the contrast moved, but whether towards 0 or past it is not established")
        if ours.value * theirs.value < 0:
            finding.warn(Caution.REVERSED, f"{key.group} went from {theirs.value:+.3f} to {ours.value:+.3f}")
    elif quantity.is_size_of_contrast:
        (ours, our_excess), (theirs, their_excess) = (arm.signed(quantity) for arm in arms)
        low, high = _compare_sizes(finding, ours, theirs, quantity, (our_excess, their_excess))
        finding.row["low"], finding.row["high"] = -high, -low
    else:
        finding.p = effect.p
        finding.gain = Gain.of_difference(effect.value, effect.interval, quantity.metric.direction)
    assert finding.gain
    _record_gain(finding, sizes)
    finding.if_significant = "better" if finding.gain.value > 0 else "worse"


def _compare_sizes(
    finding: Finding, ours: Resampled, theirs: Resampled, quantity: Quantity, excess: Interval = (0, 0)
) -> Interval:
    """Test |theirs| - |ours|, and return its 95% interval. `excess` is by how much each may be larger than it seems."""
    difference, total, first, second = (
        Effect(values, quantity.sample_size, quantity.unit) for values in (ours - theirs, ours + theirs, ours, theirs)
    )
    value = abs(theirs.value) + excess[1] - abs(ours.value) - excess[0]
    unsure = sign_is_unsure(first.interval), sign_is_unsure(second.interval)
    finding.gain = Gain.of_sizes(value, difference.interval, total.interval, unsure, excess)
    two_sided = Gain.of_sizes(value, difference.interval, total.interval, (False, False), excess)
    # |a| < |c| exactly when a - c and a + c differ in sign, so both signs must be established.
    finding.p = _p_of(two_sided) if any(excess) else max(difference.p, total.p)
    return two_sided.bounds(ALPHA / 2)


def _against_target(finding: Finding, arms: list[MeasuredArm], request: Request, quantity: Quantity) -> None:
    if (own := arms[0].ends(quantity)) is None:
        return
    values, target = arms[0].values(request.key), request.target

    def moved(by: float) -> Ends:
        def ends(alpha: float) -> Interval:
            low, high = own(alpha)
            return low + by, high + by

        return ends

    difference = moved(-target)
    _record_test(finding, request, Effect(values, quantity.sample_size), difference)
    if quantity.is_contrast:
        value = target - abs(values.value)
        finding.gain = Gain.of_sizes(value, difference, moved(target), (sign_is_unsure(own), False))
        two_sided = Gain.of_sizes(value, difference, moved(target), (False, False))
        finding.p = _p_of(two_sided)
        _record_gain(finding, two_sided.bounds(ALPHA / 2))
        finding.equivalent &= not target
    else:
        finding.gain = Gain.of_difference(values.value - target, difference, quantity.metric.direction)
        finding.p = _p_of(finding.gain)
        if quantity.is_size_of_contrast and not own(SURE)[0]:  # as for the contrast, whose sign is in doubt
            single = finding.gain.bounds
            finding.gain = Gain(finding.gain.value, lambda level: (single(level)[0], single(level / 2)[1]))
        _record_gain(finding)
    finding.if_significant = "better" if finding.gain.value > 0 else "worse"


def _p_of(gain: Gain) -> float:
    """Two-sided, against no gain."""
    return 2 * (gain.p_over(0) if gain.value > 0 else gain.p_under(0))
