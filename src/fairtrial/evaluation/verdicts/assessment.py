"""What is asked of one comparison, and what is found."""

from dataclasses import dataclass, field

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.result_files import Record, remark_cells
from fairtrial.evaluation.statistics.gains import Gain
from fairtrial.evaluation.statistics.inference import ALPHA, Effect
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.verdicts.outcomes import NOTHING
from fairtrial.evaluation.warnings import Caution


@dataclass(frozen=True)
class Request:
    claim: str  # empty if exploratory
    arm: str
    control: str  # empty if the arm is set against `target`
    key: Key
    margin: float | str | None  # text is a share of the control's gap, such as `25%`
    expect: str = "better"
    target: float = 0.0
    warning: Remark | None = None
    level: float = ALPHA

    @property
    def share(self) -> float | None:
        return float(self.margin.removesuffix("%")) / 100 if isinstance(self.margin, str) else None


@dataclass(frozen=True)
class Evidence:
    """A gain, and the same less each of its limits, -M and M. A margin that is a share has an error of its own."""

    gain: Gain
    beyond_loss: Gain  # gain + M
    beyond_margin: Gain  # gain - M
    effect: Effect  # of the difference
    p: float  # two-sided, against no gain

    def is_within(self, level: float) -> bool:
        return self.beyond_loss.bounds(level)[0] > 0 > self.beyond_margin.bounds(level)[1]


@dataclass
class Assessment:
    """All that is known of a comparison before the others of its claim are considered."""

    request: Request
    row: Record
    evidence: Evidence | None = None  # None if nothing could be tested
    if_significant: str = "undefined"
    objection: str = ""  # why a significant difference would be neither better nor worse
    notes: list[Remark | str | None] = field(default_factory=list)
    warnings: list[Remark | None] = field(default_factory=list)
    if_better: list[Remark] = field(default_factory=list)  # warnings that only concern a win
    cannot_hold: str = ""  # why not, whatever its bounds
    cannot_fall: str = ""  # why it cannot be ruled out
    remedy: str = NOTHING  # for those two
    no_gap: str = ""  # if the control has none to close: its bound, in words
    next_level: float = ALPHA  # if runs were added

    def warn(self, kind: Caution, detail: str) -> None:
        self.warnings.append(Remark.headed(kind, detail))

    def leave_open(self, reason: str, remedy: str = NOTHING) -> None:
        self.cannot_hold, self.cannot_fall, self.remedy = reason, reason, remedy

    def without_verdict(self, reason: Remark | str, remedy: str = NOTHING) -> "Assessment":
        self.evidence = None
        self.leave_open(str(reason), remedy)
        self.notes.insert(0, reason)
        return self

    def with_verdict(self, p: float | None) -> Record:
        """Its row. `p` is its own, or that after a correction within its claim."""
        notes, warnings, level = self.notes, self.warnings, self.request.level
        if self.evidence is None or p is None:
            return self.row | {"p": None, "verdict": "undefined"} | remark_cells(warnings, notes)
        within = bool(self.row["margin"]) and self.evidence.is_within(level)
        verdict = "equivalent" if within else "inconclusive"
        if p < level:
            verdict = self.if_significant
            notes = [self.objection, *notes, "the difference is real, but smaller than the margin" if within else ""]
            warnings = [*warnings, *self.if_better] if verdict == "better" else warnings
        return self.row | {"p": self.evidence.p, "verdict": verdict} | remark_cells(warnings, notes)
