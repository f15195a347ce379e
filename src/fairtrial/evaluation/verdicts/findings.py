"""What is asked of one comparison, and what is found."""

from dataclasses import dataclass, field

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.result_files import Record, remark_cells
from fairtrial.evaluation.statistics.gains import Gain
from fairtrial.evaluation.statistics.inference import ALPHA
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.verdicts.decisions import NOTHING, Evidence
from fairtrial.evaluation.warnings import Caution


@dataclass(frozen=True)
class Request:
    claim: str  # empty if exploratory
    arm: str
    control: str  # empty if the arm is set against `target`
    key: Key
    margin: float | None
    expect: str = "better"
    target: float = 0.0
    warning: Remark | None = None


@dataclass
class Finding:
    """All that is known of a comparison before its family's p-values are adjusted."""

    row: Record
    p: float | None = None  # None if there can be no verdict
    if_significant: str = "undefined"
    objection: str = ""  # why a significant difference would be neither better nor worse
    equivalent: bool = False
    notes: list[Remark | str] = field(default_factory=list)
    warnings: list[Remark | None] = field(default_factory=list)
    if_better: list[Remark] = field(default_factory=list)  # warnings that only concern a win
    gain: Gain | None = None
    obstacle: str = ""  # why its claim cannot hold
    remedy: str = NOTHING  # for the obstacle

    def warn(self, kind: Caution, detail: str) -> None:
        self.warnings.append(Remark.headed(kind, detail))

    def without_verdict(self, reason: Remark | str, remedy: str = NOTHING) -> "Finding":
        self.p, self.gain, self.obstacle, self.remedy = None, None, str(reason), remedy
        self.notes.insert(0, reason)
        return self

    def evidence(self, verdict: str) -> Evidence:
        row, calibrated = self.row, METRICS[self.row["metric"]].calibrated
        expected = row["expect"], row["margin"] or 0, verdict
        return Evidence(*expected, self.gain, self.obstacle, self.remedy, calibrated, row.get("seed_share", 0))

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
        return self.row | {"p": self.p, "p_holm": p_holm, "verdict": verdict} | remark_cells(warnings, notes)
