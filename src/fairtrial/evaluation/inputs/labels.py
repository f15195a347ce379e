"""The label, score and prediction columns: which classes there are, and which one is positive."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.tables.labels import MAX_CLASSES, has_uncertain, is_multi_label, require_one_spelling, two_sides
from fairtrial.tables.names import MISSING, column_name, fold, natural

SCORE_NAMES = (
    *("prob_{}", "proba_{}", "probability_{}", "p_{}", "pred_{}", ".pred_{}", "logit_{}", "prob.{}", "prob{}", "p{}"),
    *("{}_pred", "{}_prob", "{}_proba", "{}_probability", "{}_score", "{}_logit"),
)
ROUNDING = 1e-4  # by which a probability may lie outside 0-1


@dataclass(frozen=True)
class Outcomes:
    """Per row of the table. A binary task has the classes (negative, positive) and the positive's score alone."""

    classes: list[str]
    labels: np.ndarray
    predictions: np.ndarray
    scores: list[np.ndarray]  # empty if the table has none
    columns: set[str]  # the columns that these came from
    notices: list[str]


def read_outcomes(source: NamedTable, positive: str | None, *, logits: bool = False) -> Outcomes:
    if "label" not in source:
        raise UserError(f"{source.name}: no column 'label' ({suggest('label', source.frame.columns[:30])})")
    labels, notices = source.text("label"), []
    if len(labels.names) > 2 and is_multi_label(labels.names):
        lists = "its labels are lists of findings, of which --positive picks one"
        if len(labels.names) > MAX_CLASSES or "score" in source:
            raise UserError(f"{source.name}: {lists}")
        notices.append(f"Each list counts as a class, though {lists}.")
    source.refuse("label", labels.where(lambda name: not name), "is blank (--blank can be negative or skip)")
    named = {column: source.names(column, MAX_CLASSES) for column in ("label", "prediction") if column in source}
    for column, coded in named.items():
        source.refuse(column, coded.where(lambda name: fold(name) in MISSING), "has missing values")
    require_one_spelling(named["label"].names, source.name)
    spelling = {fold(name): name for coded in reversed(named.values()) for name in coded.names}
    scored = _score_columns(source, list(spelling.values()))
    if "score" not in source and not scored and "prediction" not in source:
        raise UserError(f"{source.name}: needs a column 'score', a column 'score_<class>' per class, or 'prediction'")
    if "score" not in source:  # a class can have scores, yet no case
        spelling |= {fold(name): name for name in scored if fold(name) not in spelling}
    if len(spelling) > MAX_CLASSES:
        raise source.too_many("label", len(spelling), MAX_CLASSES)

    if has_uncertain(spelling) and not scored:
        advice = "If it means uncertain, pass --uncertain with positive, negative or skip"
        if "score" in source:
            raise UserError(f"{source.name}: the label -1 would be a third class, with no score. {advice}")
        notices.append(f"The label -1 counts as a third class. {advice}.")
    if logits:
        source = _from_logits(source, list(scored.values()))
    sides = two_sides(spelling.values(), positive, source.name, "--positive")
    if sides is None:
        classes = sorted(spelling.values(), key=natural)
        place = {fold(name): index for index, name in enumerate(classes)}
        scores = _class_scores(source, classes, scored, named)
    else:
        place = sides
        classes = [next((spelling[key] for key in place if place[key] == side), str(side)) for side in (0, 1)]
        scores = _positive_score(source, {place.get(fold(name)): column for name, column in scored.items()})
    coded_classes = {
        column: np.array([place[fold(name)] for name in coded.names], np.int16)[coded.codes]
        for column, coded in named.items()
    }
    predictions = coded_classes.get("prediction")
    if predictions is None:
        predictions = (np.argmax(scores, axis=0) if sides is None else scores[0] >= 0.5).astype(np.int16)
    if len(scores) > 1 and np.abs(sum(scores) - 1).max() > 0.05:
        notices.append("The class scores of some rows do not add up to 1, so brier and ece may mislead.")
    used = {"label", "prediction", "score", *scored.values()}
    return Outcomes(classes, coded_classes["label"], predictions, scores, used, notices)


def _score_columns(source: NamedTable, classes: list[str]) -> dict[str, str]:
    """Each class's column: `score_<class>` or, if every class has one, a column named after the class alone."""
    by_key = {column_name(name): name for name in classes}
    if len(by_key) < len(classes):
        raise UserError(f"{source.name}: two classes differ only by spaces and underscores: {', '.join(classes)}")
    for pattern in SCORE_NAMES if not any(f"score_{key}" in source for key in by_key) and "score" not in source else ():
        found = {name: column for key, name in by_key.items() if (column := pattern.format(key)) in source}
        if len(found) == len(by_key) or (found and len(by_key) == 2):
            return found
    keys = [column.removeprefix("score_") for column in source.frame if column.startswith("score_")]
    if set(keys) & set(by_key):
        return {by_key.get(key, key): f"score_{key}" for key in keys}
    if "score" not in source and len(by_key) > 1 and all(key in source for key in by_key):
        return {name: key for key, name in by_key.items()}
    if keys and "score" not in source:
        raise UserError(f"{source.name}: column 'score_{keys[0]}' names none of the classes ({', '.join(classes)})")
    return {}


def _positive_score(source: NamedTable, columns: dict[int | None, str]) -> list[np.ndarray]:
    if "score" in source or 1 in columns:
        return [_probabilities(source, "score" if "score" in source else columns[1])]
    return [1 - _probabilities(source, columns[0])] if 0 in columns else []


def _class_scores(
    source: NamedTable, classes: list[str], scored: dict[str, str], named: dict[str, Coded]
) -> list[np.ndarray]:
    if "score" not in source and not scored:
        return []
    if not scored:
        # A stray value in a binary column is the likely cause, and it is the rarest.
        column, coded = max(named.items(), key=lambda item: len(item[1].names))
        problem = f"makes {len(classes)} classes ({', '.join(classes[:10])}), which need a column 'score_<class>' each"
        source.refuse(column, coded.codes == np.bincount(coded.codes).argmin(), problem)
    for column, coded in named.items():
        unscored = coded.where(lambda name: fold(name) not in map(fold, scored))
        source.refuse(column, unscored, "has a class with no column 'score_<class>'")
    if unscored_classes := [name for name in classes if name not in scored]:
        raise UserError(f"{source.name}: no column 'score_{column_name(unscored_classes[0])}'")
    return [_probabilities(source, scored[name]) for name in classes]


def _probabilities(source: NamedTable, column: str) -> np.ndarray:
    values = source.numbers(column)
    source.refuse(column, np.isnan(values), "has missing scores")
    source.refuse(column, np.abs(values - 0.5) > 0.5 + ROUNDING, "has scores outside 0-1 (for logits, pass --logits)")
    return values.clip(0, 1)


def _from_logits(source: NamedTable, by_class: list[str]) -> NamedTable:
    """The table with probabilities: the softmax of the classes' columns, and the sigmoid of a lone one."""
    changed = {name: expit(source.numbers(name)) for name in ["score", *by_class] if name in source}
    if len(by_class) > 1:
        changed |= dict(zip(by_class, softmax([source.numbers(name) for name in by_class], axis=0), strict=True))
    return NamedTable(source.frame.assign(**changed), source.name)
