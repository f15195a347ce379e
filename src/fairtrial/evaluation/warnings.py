"""The kinds of warning that can stand beside an estimate or a verdict."""

from enum import StrEnum

PARTIAL = "partial mean"  # no warning, but the kind of a note that a page sets beside the figure


class Caution(StrEnum):
    """Each value is the kind's name on a page. docs/statistics.md explains them."""

    NEAR_CONSTANT = "near-constant predictor"
    BELOW_MAJORITY = "no better than the majority rate"
    SHARED_SUBJECTS = "shared subjects"
    FIXED_MODELS = "fixed models"
    PROVISIONAL = "provisional"
    IDENTICAL = "identical predictions"
    TOO_SMALL = "too small to judge"
    REVERSED = "reversed sign"
    CANCELLING = "the runs' gaps cancel"
    WITHIN_NOISE = "within the noise floor"
    LEVELLING_DOWN = "levelling down"
    COSTS_PERFORMANCE = "costs performance"
    POSSIBLE_LOSS = "a loss is not ruled out"
    UNEQUAL = "the arms differ in more than their method"
    RESERVATION = "no test of the method"
    UNEVEN = "a few subjects hold most of the cases"
    LEFT_OUT = "small groups left out"
    SHARED_THRESHOLD = "no threshold of its own"
    MISSED_TARGET = "missed target"
    REVERSED_SCORES = "the scores look reversed"
    DISAGREEING = "scores and predictions disagree"
    UNUSED_COLUMNS = "columns not used as attributes"
