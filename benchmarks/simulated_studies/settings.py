"""The settings of the calibration study, each with the measures that it puts to the test."""

from dataclasses import dataclass, field, replace
from typing import Any

from scipy.special import ndtri

from fairtrial.evaluation.settings import EVERY_FINDING
from fairtrial.evaluation.statistics.quantities import Key
from simulated_studies.common import Generator
from simulated_studies.patients import CrossValidated, FixedTest, Model, Population, Ridge
from simulated_studies.probes import FixedSplitProbes, FoldedProbes
from simulated_studies.scorers import (
    RISK,
    STATED_PREVALENCE,
    Binormal,
    CancellingGaps,
    Confounded,
    FewSeeds,
    Scorer,
    Sites,
    TunedInFolds,
)
from simulated_studies.tasks import CUT, Dice, Distance, EightClasses, Findings, Grades, Twins, Values

LAST_LESS_FIRST = "last - first"  # stands for the contrast of a study's last group with its first
_GROUPED = ("eod", "es_auc", "worst_cell", "tpr_gap", "worst_auc", "positive_auc_gap", "negative_auc_gap")
MEASURES = {
    "AUC": Key("auc"),
    "sensitivity": Key("sensitivity"),
    "contrast": Key("sensitivity", "group", LAST_LESS_FIRST),
    **{name: Key(name, "group") for name in (*_GROUPED, "eopp1", "mean_gap")},
    **{f"{name} contrast": Key(name, "group", LAST_LESS_FIRST) for name in ("positive_auc", "negative_auc", "mean")},
    "adjusted contrast": Key("sensitivity", "group", LAST_LESS_FIRST),
    **{name: Key(name) for name in ("ppv", "npv", "brier", "auprc", "net_benefit", "qwk", "mean")},
    **{f"reweighted {name}": Key(name) for name in ("ppv", "npv")},
    **{name: Key(f"calibration_{name}") for name in ("slope", "intercept")},
    "all AUCs": Key("auc", finding=EVERY_FINDING),
    "AUC of a cut": Key("auc", finding=CUT),
    "sensitivity of a cut": Key("sensitivity", finding=CUT),
}
FOUR = ("AUC", "sensitivity", "contrast", "worst_cell")  # where a setting has them all, they also make one claim


@dataclass(frozen=True)
class Setting:
    generator: Generator
    measures: tuple[str, ...]
    judge: dict[str, Any] = field(default_factory=dict)  # the judge's settings
    pipeline: bool = False  # judged as a trial, and not as an audit
    only_equal: bool = False  # the arms are equal, but their own values are not known
    shares: bool = False  # a margin on a gap or a contrast is written as a share of the control's
    power_at: float | None = None  # a margin above the true gain, which should be ruled out


def _trial(generator: Generator, *measures: str, **options: Any) -> Setting:
    return Setting(generator, measures, pipeline=True, **options)


_BETTER, _EVEN = Model((1.37, 1.32, 1.27)), (1.2, 1.2, 1.2)
_RUNS, _CASES = {"arm_noise": 0, "seed_spread": 0.16}, {"arm_noise": 0.3, "run_noise": 0.08, "seed_spread": 0}
_TWINS = {"arm_noise": 0.003, "run_noise": 0.003, "seed_spread": 0.005}
_CLEAR, _FEW = Model((2.5, 2.5), 0.8), Population(300, (0.5, 0.5), (0.88, 0.12))
_HALVED = FixedTest(Model((1.5, 1.15)), Model((1.5, 0.8)), Population(600, (0.5, 0.5)))
_OVERALL = ("AUC", "sensitivity")
OF_PATIENTS = {
    "equal arms": _trial(FixedTest(), "AUC", "contrast", "eod", "worst_auc"),
    "equal arms, heavy run noise": _trial(FixedTest(**_RUNS), *_OVERALL, "es_auc"),
    "equal arms, heavy case noise": _trial(FixedTest(**_CASES), *_OVERALL, "tpr_gap"),
    "gain": _trial(FixedTest(_BETTER), *FOUR),
    "gain, heavy run noise": _trial(FixedTest(Model((1.55, 1.5, 1.45)), **_RUNS), "AUC", "worst_auc"),
    "gain, heavy case noise": _trial(FixedTest(_BETTER, **_CASES), "es_auc", "tpr_gap"),
    "two large groups, gap halved": _trial(_HALVED, "contrast", "eod", "tpr_gap"),
    "near-identical arms": _trial(FixedTest(Model((1.33, 1.14, 0.85)), **_TWINS), "sensitivity", "eod", "es_auc"),
    "few positives, one arm blind to 1 in 12": _trial(
        FixedTest(_CLEAR, replace(_CLEAR, blind=1 / 12), _FEW, **_TWINS), *_OVERALL, "worst_cell"
    ),
    "one patient with half the images": _trial(
        FixedTest(_CLEAR, _CLEAR, Population(200, (0.5, 0.5), giant=True)), *_OVERALL, "contrast"
    ),
    "no gaps, other thresholds": _trial(
        FixedTest(Model(_EVEN, 1.2 - ndtri(0.95)), Model(_EVEN, 1.2 - ndtri(0.6))), "contrast", "eod", "tpr_gap"
    ),
    "reversed gap": _trial(FixedTest(Model((0.9, 1.1, 1.3)), Model((1.3, 1.1, 0.9))), "contrast", "tpr_gap"),
    "four classes, equal arms": _trial(
        FixedTest(population=Population(classes=(0.4, 0.3, 0.2, 0.1))), "AUC", "eod", "worst_cell", only_equal=True
    ),
    "folds, more features": _trial(CrossValidated(control=Ridge(12)), "AUC", "contrast", "es_auc"),
    "folds, equal arms, heavy run noise": _trial(CrossValidated(Ridge(kept=0.3), Ridge(kept=0.3)), *_OVERALL),
    "folds, near-identical arms": _trial(CrossValidated(Ridge(penalty=0.5)), "AUC", "tpr_gap"),
    "folds, few positives": _trial(
        CrossValidated(control=Ridge(12), population=_FEW, separations=(2.2, 1.6)), *_OVERALL, "worst_cell"
    ),
}
OF_ANY_PATIENTS = ("AUC", "sensitivity", "contrast", *_GROUPED)  # each of those settings knows the truth of all these

_OF_DESIGNS = {
    "fixed split, identical seeds": Setting(FixedSplitProbes(), _OVERALL),
    "two seeds": Setting(FewSeeds(), _OVERALL),
    "folds, one seed": _trial(CrossValidated(control=Ridge(12), seeds=1), *_OVERALL),
    "folds, no signal": Setting(FoldedProbes(0), _OVERALL),
    "folds, moderate signal, many features": Setting(FoldedProbes(0.6), _OVERALL),
    "folds, tuned thresholds": Setting(TunedInFolds(), ("sensitivity",)),
    "new sites": Setting(Sites(resampled=True), _OVERALL, {"cluster": "site"}),
    "these sites": Setting(Sites(resampled=False), _OVERALL),
    "a true gain under the margin": Setting(
        Binormal(Scorer(1.25, 1, -0.625), Scorer(1.2, 1, -0.6), 2000, 0.4, 0.93), ("AUC",), power_at=0.02
    ),
}

_SHORTCUT = FixedTest(Model(_EVEN, shortcut=-0.3), Model(_EVEN, shortcut=-0.6), seeds=3)
_OF_GAPS = {
    "gaps that cancel": Setting(CancellingGaps(), ("contrast", "tpr_gap")),
    "gaps that cancel, ten runs": Setting(CancellingGaps(10, 2000, 0.2), ("contrast", "tpr_gap")),
    "twins": Setting(Twins(), ("eopp1",), power_at=0.05),
    "eight classes, accuracy 0.84": Setting(EightClasses(lead=2.5), ("eopp1",), power_at=0.05),
    "eight classes, accuracy 0.62": Setting(EightClasses(), ("eopp1",), power_at=0.05),
    "eight classes, gap halved": Setting(EightClasses((0.25, 0.5)), ("eopp1",)),
    "shortcut halved": _trial(_SHORTCUT, "positive_auc contrast", "positive_auc_gap", "negative_auc contrast"),
    "shortcut, equal arms": _trial(
        replace(_SHORTCUT, control=_SHORTCUT.arm), "positive_auc contrast", "positive_auc_gap", "negative_auc_gap"
    ),
    "margin as a share": _trial(replace(_HALVED, seeds=3), "contrast", "positive_auc_gap", shares=True),
    "Simpson's paradox": Setting(Confounded((0, -0.4)), ("adjusted contrast",), {"adjust": "stratum"}),
}

_SCREENING = Scorer(2.5, 1, -1.5), Scorer(2.2, 1, -1.5)
_FEW_POSITIVES = Binormal(Scorer(1.3, 1, -1), Scorer(1.1, 1, -1), prevalence=0.05)
_OF_SCORES = {
    "2% prevalence": Setting(Binormal(*_SCREENING, 2000, 0.02), ("ppv", "npv")),
    "reweighted to 2%": Setting(
        Binormal(*_SCREENING, 600, 0.5), ("reweighted ppv", "reweighted npv"), {"prevalence": STATED_PREVALENCE}
    ),
    "a good model, 45 positives": Setting(
        Binormal(Scorer.calibrated(3.3, 0.15), Scorer.calibrated(3, 0.15), 300, 0.15), ("brier",)
    ),
    "50 positives": Setting(_FEW_POSITIVES, ("auprc",)),
    "50 positives in folds": Setting(replace(_FEW_POSITIVES, seeds=2, folds=5), ("auprc",)),
    "miscalibrated risks": Setting(
        Binormal(Scorer.calibrated(1.4, 0.2), Scorer(1.3, 2, -2), 300, 0.2),
        ("slope", "intercept", "net_benefit"),
        {"risk": RISK},
    ),
}

_LIVER = Dice(0.005, 0.08, (70, 2.3))
_MEANS = ("mean", "mean contrast", "mean_gap")
_OF_TASKS = {
    "four findings": Setting(Findings(), (*_OVERALL, "all AUCs")),
    "four findings, one without a gain": Setting(Findings((0, 0.7, 0.7, 0.9)), ("all AUCs",)),
    "grades": Setting(Grades(), ("qwk", "AUC of a cut", "sensitivity of a cut")),
    "Dice, 50 cases": Setting(Values(Dice(), Dice(0.12), 50, gap=0.4), _MEANS),
    "Dice, 50 cases, rare zeros": Setting(Values(_LIVER, replace(_LIVER, missed=0.04), 50), ("mean",)),
    "Dice, 500 cases": Setting(Values(Dice(), Dice(0.12), 500, gap=0.4, seeds=3), _MEANS),
    "distance, 100 cases": Setting(
        Values(Distance(), Distance(4, 1.4), 100, gap=0.3), _MEANS, {"lower_is_better": True}
    ),
}
# These settings had no part in shaping the procedure. Nor had this seed, except in the Brier score's interval.
CONFIRMING_SEED = 9417
_CONFIRMING = {
    "three seeds, 900 patients": _trial(
        FixedTest(Model((1.7, 1.4)), Model((1.6, 1.1)), Population(900, (0.65, 0.35), (0.8, 0.2)), seeds=3),
        *(*_OVERALL, "positive_auc contrast", "tpr_gap"),
    ),
    "three folds, 600 patients": _trial(
        CrossValidated(control=Ridge(8), population=Population(600, (0.6, 0.4)), separations=(1.2, 0.9), folds=3),
        *(*_OVERALL, "contrast"),
    ),
    "five new sites": Setting(Sites(True, sites=5, shift=0.35, cases=1500), _OVERALL, {"cluster": "site"}),
    "twenty new sites": Setting(Sites(True, sites=20, shift=0.15, cases=800), _OVERALL, {"cluster": "site"}),
    "10% prevalence": Setting(
        Binormal(Scorer.calibrated(2, 0.1), Scorer(1.7, 1.5, -3), 1200, 0.1, 0.6),
        ("ppv", "npv", "auprc", "brier", "slope", "net_benefit"),
        {"risk": RISK},
    ),
    "confounded, both arms unequal": Setting(
        Confounded((-0.2, -0.5), 2500), ("adjusted contrast",), {"adjust": "stratum"}
    ),
    "four findings, one a little worse": Setting(Findings((-0.1, 0.2, 0.3, 0.1), cases=700), _OVERALL),
    "eight classes, accuracy 0.75, a gap in one arm": Setting(EightClasses((0, 0.3), 2.1, 0.9), ("eopp1",)),
    "30 positives": Setting(Binormal(Scorer(1.8, 1, -1), Scorer(1.5, 1, -1), 400, 0.075, 0.7), ("auprc", "AUC")),
    "grades, 250 cases": Setting(Grades((0.5, 0.8), 250), ("qwk", "AUC of a cut")),
    "Dice, 150 cases": Setting(Values(Dice(0.04), Dice(0.1, 0.25), 150, gap=0.2), _MEANS),
}
SETTINGS = OF_PATIENTS | _OF_DESIGNS | _OF_GAPS | _OF_SCORES | _OF_TASKS | _CONFIRMING
