"""An arm against a control on one quantity: the difference, its guards, and its verdict."""

from dataclasses import dataclass, field

import numpy as np

from fairtrial.errors import UserError
from fairtrial.evaluation.arms import Arms, Record, lost_draws
from fairtrial.evaluation.attributes import UNKNOWN
from fairtrial.evaluation.inference import ALPHA, Effect
from fairtrial.evaluation.metrics import AIMS, DEFINITIONS, SCORE_METRICS
from fairtrial.evaluation.quantities import Key, Quantity
from fairtrial.evaluation.settings import GAPS
from fairtrial.evaluation.warnings import Caution
from fairtrial.remarks import Remark, Remarks

SEEDS = 5  # with fewer, a verdict is provisional
TOLERATED_LOSS = 0.01  # of performance in a fairness win, where no margin is declared


@dataclass(frozen=True)
class Request:
    claim: str  # empty if exploratory
    arm: str
    control: str
    key: Key
    margin: float | None


@dataclass
class Finding:
    """All that is known of a comparison before its family's p-values are adjusted."""

    row: Record
    p: float | None = None  # None if there can be no verdict
    if_significant: str = "undefined"
    objection: str = ""  # why a significant difference would be neither better nor worse
    equivalent: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    if_better: list[str] = field(default_factory=list)  # warnings that only concern a win

    def warn(self, kind: Caution, detail: str) -> None:
        self.warnings.append(Remark.headed(kind, detail))

    def without_verdict(self, reason: str) -> "Finding":
        self.p = None
        self.notes.insert(0, reason)
        return self

    def conclude(self, p_holm: float | None) -> Record:
        notes, warnings = self.notes, self.warnings
        if self.p is None:
            verdict = "undefined"
        elif (self.p if p_holm is None else p_holm) < ALPHA:
            verdict, notes = self.if_significant, [self.objection, *notes]
            warnings = [*warnings, *self.if_better] if verdict == "better" else warnings
            if self.equivalent:
                notes = [*notes, "the difference is real, but smaller than the margin"]
        else:
            verdict = "equivalent" if self.equivalent else "inconclusive"
        return self.row | {
            "p": self.p,
            "p_holm": p_holm,
            "verdict": verdict,
            "warnings": Remarks(warnings),
            "note": Remarks(notes),
        }


def compare(arms: Arms, request: Request, *, pipeline: bool) -> Finding:
    arm, control, key = request.arm, request.control, request.key
    names = {"claim": request.claim, "condition": arms.condition, "arm": arm, "control": control}
    finding = Finding(names | key._asdict() | {"margin": request.margin})
    if absent := [name for name in (arm, control) if name not in arms.runs]:
        return finding.without_verdict(f"{absent[0]} was not run in this condition")
    seeds = _paired_seeds(arms, arm, control)
    finding.row["seeds"] = seeds
    labels = [f"{name}: {arms.notes[name]}" for name in (arm, control) if arms.notes[name]]
    finding.notes += labels
    finding.warnings += [arms.guards[arm], arms.guards[control], arms.leak]
    if seeds == 1:
        finding.warn(Caution.FIXED_MODELS, "one run each, so this speaks of these two models and not of a method")
        finding.notes.append("fixed models")
    else:
        finding.notes += [f"{name} is the same on every seed" for name in (arm, control) if name in arms.unseeded]
        if seeds < SEEDS:
            finding.warn(Caution.PROVISIONAL, f"only {seeds} seeds")

    quantity = arms.quantities.get(key)
    if quantity is not None:
        finding.row["aim"] = "closer to 0" if quantity.is_contrast else AIMS[DEFINITIONS[key.metric].direction]
    if quantity is None or quantity.undefined:
        reason = quantity.undefined if quantity else f"{key.attribute} '{key.group}' has no test cases"
        finding.warnings.append(quantity.too_small if quantity else "")
        return finding.without_verdict(reason)
    finding.notes.append(quantity.note)
    ours, theirs = arms.measures[arm].series[key], arms.measures[control].series[key]
    finding.row |= {"difference": ours.value - theirs.value, "arm_value": ours.value, "control_value": theirs.value}
    if ours.bias or theirs.bias:
        floors = abs(ours.bias), abs(theirs.bias)
        finding.row |= {"noise_floor": max(floors), "arm_floor": floors[0], "control_floor": floors[1]}

    same = sum(a.equals(b) for a, b in zip(arms.runs[arm].values(), arms.runs[control].values(), strict=True))
    if same == seeds:
        # Not "equivalent": a method that never came into play has not been tried.
        return finding.without_verdict("identical predictions on every seed, so there is nothing to compare")
    if same:
        text = f"identical predictions on {same} of {seeds} seeds, which count as no difference"
        finding.warnings.append(Remark(Caution.IDENTICAL, text))
    if quantity.too_small:
        finding.warnings.append(quantity.too_small)
        return finding.without_verdict(quantity.too_small)
    effect = Effect(ours - theirs, quantity.smallest)
    if not effect.varies:
        return finding.without_verdict("no variance: the difference is the same on every seed and in every resample")

    _test(finding, arms, request, quantity, effect)
    if quantity.is_gap or quantity.is_contrast:
        _guard_fairness(finding, arms, request, quantity)
    if request.claim and labels:
        return finding.without_verdict("a labelled arm cannot settle a claim")
    if request.claim and pipeline and seeds == 1:
        return finding.without_verdict("one seed cannot settle a claim about a method")
    return finding


def _paired_seeds(arms: Arms, arm: str, control: str) -> int:
    ours, theirs = list(arms.runs[arm]), list(arms.runs[control])
    if ours != theirs and (len(ours), len(theirs)) != (1, 1):
        raise UserError(
            f"column 'seed': arms are paired by seed, but '{arm}' has {', '.join(ours)} and '{control}' has "
            f"{', '.join(theirs)}. Keep the seeds that both have; repeat the rows of an arm that no seed affects"
        )
    return len(ours)


def _test(finding: Finding, arms: Arms, request: Request, quantity: Quantity, effect: Effect) -> None:
    key, row = request.key, finding.row
    row["low"], row["high"] = effect.interval()
    row |= {"detectable": effect.detectable, "standard_error": effect.error, "seed_share": effect.seed_share}
    row["more"] = "seeds" if effect.seed_share > 0.5 else "subjects"
    finding.notes.append(lost_draws(effect))
    finding.p = effect.p
    gain = DEFINITIONS[key.metric].direction * effect.value
    if quantity.is_contrast:
        # |a| < |c| exactly when a - c and a + c differ in sign, so both signs must be established.
        ours, theirs = (arms.measures[name].series[key] for name in (request.arm, request.control))
        total = Effect(ours + theirs, quantity.smallest)
        finding.p, gain = max(effect.p, total.p), -effect.value * total.value
        if effect.p < ALPHA <= total.p:
            finding.notes.append("the contrast moved, but whether towards 0 or past it is not established")
        if ours.value * theirs.value < 0:
            finding.warn(Caution.REVERSED, f"{key.group} went from {theirs.value:+.3f} to {ours.value:+.3f}")
    if key.metric == "positive_rate" and not quantity.is_contrast:
        finding.objection = "the rates differ, but neither a higher nor a lower one is better"
    else:
        finding.if_significant = "better" if gain > 0 else "worse"
    if request.margin is not None and key.metric not in GAPS:
        # Two one-sided tests. Noise also shrinks a difference of biased metrics, by up to the larger floor.
        slack = row.get("noise_floor", 0)
        finding.equivalent = max(np.abs(effect.interval(2 * ALPHA))) + slack < request.margin


def _guard_fairness(finding: Finding, arms: Arms, request: Request, quantity: Quantity) -> None:
    """A smaller gap is a win only if it did not come from a collapse, or at the cost of performance."""
    arm, control, (metric, attribute, _) = request.arm, request.control, request.key
    if quiet := [name for name in (arm, control) if request.key in arms.measures[name].within_noise]:
        finding.warn(Caution.WITHIN_NOISE, f"the {attribute} gap of {' and of '.join(quiet)}")
    if finding.if_significant != "better":
        return
    bases = DEFINITIONS[metric].built_on or (metric,)
    own = bases[0] if len(bases) == 1 and DEFINITIONS[bases[0]].direction else "balanced_accuracy"
    changes = _gains(arms, request, own, quantity, overall=False)
    gained = any(low > 0 for _, low, _ in changes.values())
    lost = any(high < 0 for _, _, high in changes.values())
    values = [value for value, _, _ in changes.values()]
    levelled = not gained and (lost or (min(values, default=0) < 0 and max(values) <= 0))
    if levelled:
        finding.warn(Caution.LEVELLING_DOWN, f"the {attribute} gap shrank and no group gained in {own}")

    performance = "auc" if metric in SCORE_METRICS else "balanced_accuracy"
    tolerance = request.margin or TOLERATED_LOSS
    costs = _gains(arms, request, performance, quantity, overall=True)
    harmed = [who for who, (value, _, high) in costs.items() if high < 0 and value < -tolerance]
    if harmed:
        finding.warn(Caution.COSTS_PERFORMANCE, f"{performance} fell ({', '.join(harmed)})")
    if unsure := [who for who, (_, low, _) in costs.items() if low < -tolerance]:
        text = f"a loss of over {tolerance:g} in {performance} is not ruled out ({', '.join(unsure)})"
        finding.if_better.append(Remark(Caution.POSSIBLE_LOSS, text))
    objections = {
        "the arm is near-constant": bool(arms.near_constant[arm]) and metric not in SCORE_METRICS,
        "it was levelled down": levelled,
        "performance fell": bool(harmed),
    }
    if reasons := [reason for reason, applies in objections.items() if applies]:
        finding.if_significant = "inconclusive"
        finding.objection = f"not counted as a win, because {' and '.join(reasons)}"


def _gains(
    arms: Arms, request: Request, metric: str, compared: Quantity, *, overall: bool
) -> dict[str, tuple[float, ...]]:
    """Each compared group's change in a metric, as (value, low, high), where positive is good."""
    gains = {}
    attribute = compared.key.attribute
    keys = [Key(metric, attribute, group) for group in arms.split.attributes[attribute].groups if group != UNKNOWN]
    for key in [Key(metric), *keys] if overall else keys:
        quantity = arms.quantities.get(key)
        if quantity is None or quantity.undefined or quantity.groups[0] not in (0, *compared.groups):
            continue
        change = arms.measures[request.arm].series[key] - arms.measures[request.control].series[key]
        ends = Effect(change, quantity.smallest).interval() if quantity.smallest > 1 else (-np.inf, np.inf)
        sign = DEFINITIONS[metric].direction
        gains[key.group or "overall"] = (sign * change.value, *sorted(sign * end for end in ends))
    return gains
