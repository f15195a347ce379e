"""Each metric's name for a reader, and what it means."""

from typing import NamedTuple


class Term(NamedTuple):
    name: str
    meaning: str


_SENSITIVITY = Term("sensitivity", "the share of cases with the finding that the model detects")
_SENSITIVITY_GAP = Term("gap in sensitivity", "the best group's share of detected findings less the worst group's")
_SPECIFICITY_GAP = Term("gap in specificity", "the best group's share of rightly cleared cases less the worst group's")
_ODDS = "two groups' differences in sensitivity and in false alarms, added up"
TERMS = {
    "auc": Term("AUC", "the chance that a case with the finding scores above one without it; 0.5 is a coin toss"),
    "accuracy": Term("accuracy", "the share of all cases that the model gets right"),
    "balanced_accuracy": Term("balanced accuracy", "the share that the model gets right in each class, averaged"),
    "macro_f1": Term("F1 score", "a mean of sensitivity and PPV, averaged over the classes"),
    "tpr": _SENSITIVITY,
    "sensitivity": _SENSITIVITY,
    "specificity": Term("specificity", "the share of cases without the finding that the model clears"),
    "fpr": Term("false-alarm rate", "the share of cases without the finding that the model flags"),
    "positive_rate": Term("share flagged", "the share of all cases in which the model reports the finding"),
    "ppv": Term("PPV", "the share of flagged cases that have the finding; it depends on how common that is"),
    "npv": Term("NPV", "the share of cleared cases that lack the finding"),
    "auprc": Term("average precision", "the PPV, averaged over all levels of sensitivity"),
    "brier": Term("Brier score", "the mean squared error of the predicted risks"),
    "ece": Term("calibration error", "how far the predicted risks lie from the observed frequencies"),
    "worst_auc": Term("lowest AUC", "the AUC of the group in which the model ranks cases worst"),
    "es_auc": Term("equity-scaled AUC", "the AUC, lowered by as much as the groups' own AUCs differ from it"),
    "dpd": Term("gap in the share flagged", "the most often flagged group's share less the least often flagged one's"),
    "eod": Term(
        "gap in error rates", "the larger of the groups' gap in sensitivity and their gap in specificity (EOD)"
    ),
    "tpr_gap": _SENSITIVITY_GAP,
    "eopp1": _SENSITIVITY_GAP,
    "fpr_gap": _SPECIFICITY_GAP,
    "eopp0": _SPECIFICITY_GAP,
    "eodd": Term("summed gap", f"{_ODDS}, so that opposite ones cancel"),
    "eodd_halved": Term("halved summed gap", f"half of {_ODDS}"),
    "eodd_abs": Term("summed absolute gap", f"{_ODDS} without their signs"),
    "worst_cell": Term("lowest recall", "the share that the model gets right in its worst class of its worst group"),
}
