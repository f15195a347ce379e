"""Which column of a predictions table holds which class's scores."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.inputs.stated import Scale
from fairtrial.tables.labels import NEGATIVE, POSITIVE, findings
from fairtrial.tables.names import column_name, fold

_WORD = r"(scores?|prob(as?|s|ability|abilities)?|p|pred(s|icted|iction)?|logits?|softmax|conf(idence)?|outputs?)"
_STEM = rf"\.?((y|class)[_.]?)?{_WORD}([_.]?({_WORD}|class|of|for))*"  # such as prob, class_prob or y_pred_proba
_SLACK = 0.05  # by which rounded probabilities may miss a sum of 1
NAME_THEM = "Name each class's column with --class-score CLASS:COL"


class Family(NamedTuple):
    """Headers that differ only in the class that they name, such as prob_0 and prob_1."""

    before: str
    after: str = ""

    def columns(self, source: NamedTable) -> dict[str, str]:
        """By the part that names the class."""
        pattern = f"{re.escape(self.before)}(.+){re.escape(self.after)}"
        headers = [name for name in source.frame if name not in ("label", "score", "prediction")]
        return {found[1]: name for name in headers if (found := re.fullmatch(pattern, name))}


OURS, BARE = Family("score_"), Family("")


def possible_score_columns(source: NamedTable, labels: Collection[str]) -> list[str]:
    """Those that are named like the scores of one of these classes, or of a numbered one."""
    keys = {column_name(name) for label in labels for name in (label, *findings(label))} - {""}
    found = list(OURS.columns(source).values())
    for family in _families(source, keys):
        own = family.columns(source)
        numbered = _numbered(own)
        found += [column for key, column in own.items() if key in keys or key in numbered]
    if len(keys) > 1 and keys <= BARE.columns(source).keys():
        found += sorted(keys)
    return list(dict.fromkeys(found))


def class_columns(
    source: NamedTable, classes: Collection[str], labels: Coded, scale: Scale, notices: list[str]
) -> dict[str, str]:
    """The column of each class that has one. That may be a class of which there is no case."""
    by_key = {column_name(name): name for name in classes}
    if len(by_key) < len(classes):
        raise UserError(f"{source.name}: two classes differ only by spaces and underscores: {', '.join(classes)}")
    labelled = {column_name(name) for label in labels.names for name in findings(label)}

    def preference(family: Family) -> tuple[bool, ...]:
        name, keys = "".join(family), family.columns(source).keys()
        unlike = ("logit" in name) != (scale == "logits")
        return family != OURS or not keys & by_key.keys(), not labelled <= keys, unlike, "prob" not in name

    families = sorted(_families(source, by_key), key=preference)
    for family in [*families, *([BARE] if len(by_key) > 1 and by_key.keys() <= set(source.frame) else [])]:
        columns = family.columns(source)
        numbered = {key: columns[key] for key in _numbered(columns)}
        if numbered.keys() - labelled and labelled - columns.keys():
            return _in_order(source, numbered, labels.names, scale, notices)
        if named := {name: columns[key] for key, name in by_key.items() if key in columns}:
            others = {key: column for key, column in columns.items() if key not in by_key}
            if family == OURS:
                return named | others
            _refuse_counting_from_one(source, numbered, labels)
            return named | _without_cases(source, family, named, others, scale)
    if stray := OURS.columns(source):
        problem = f"column 'score_{min(stray)}' names none of the classes ({', '.join(list(classes)[:20])})"
        raise UserError(f"{source.name}: {problem}. {NAME_THEM}")
    return {}


def _families(source: NamedTable, keys: Collection[str]) -> list[Family]:
    key = "|".join([*map(re.escape, keys), r"\d+"])
    shapes = (
        rf"(?P<before>{_STEM}[_.]?)({key})(?P<after>)",
        rf"(?P<before>(class[_.]?)?)({key})(?P<after>[_.]{_STEM})",
    )
    matches = [re.fullmatch(shape, name) for shape in shapes for name in source.frame if name != "prediction"]
    return list(dict.fromkeys(Family(found["before"], found["after"]) for found in matches if found))


def _numbered(columns: Collection[str]) -> list[str]:
    """Those that count up from 0 or 1, if there are several."""
    numbers = sorted(int(key) for key in columns if re.fullmatch("0|[1-9][0-9]*", key))
    counts_up = len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    return list(map(str, numbers)) if counts_up else []


def _in_order(
    source: NamedTable, numbered: dict[str, str], labels: list[str], scale: Scale, notices: list[str]
) -> dict[str, str]:
    """Columns that are numbered by their place, as prob_0 and prob_1 are for the labels 1 and 2.

    Only numbers, and no and yes, have an order that is beyond doubt.
    """
    columns, ordered = list(numbered.values()), []
    if all(re.fullmatch(r"-?\d+", name) for name in labels):
        ordered = sorted(labels, key=int)
    elif len(labels) == 2 and set(map(fold, labels)) <= NEGATIVE | POSITIVE:
        ordered = sorted(labels, key=lambda name: fold(name) in POSITIVE)
    if len(ordered) != len(columns) or not (scale == "logits" or _is_whole(sum(map(source.numbers, columns)))):
        stray = next(column for key, column in numbered.items() if key not in labels)
        raise UserError(f"{source.name}: column '{stray}' names no class ({', '.join(labels[:20])}). {NAME_THEM}")
    notices.append(f"The columns {', '.join(columns)} are the scores of {', '.join(ordered)}, in that order.")
    return dict(zip(ordered, columns, strict=True))


def _refuse_counting_from_one(source: NamedTable, numbered: dict[str, str], labels: Coded) -> None:
    """With prob_0 to prob_2 and the labels 1 and 2, the class without a case may be the first or the last."""
    if "0" not in numbered or "0" in labels.names or not set(labels.names) <= numbered.keys():
        return
    top = np.argmax([source.numbers(column) for column in numbered.values()], axis=0)
    truth = np.array(labels.names, int)[labels.codes]
    if np.mean(top + 1 == truth) > np.mean(top == truth):
        raise UserError(
            f"{source.name}: no label is 0, and column '{numbered['0']}' may be that of class 1. {NAME_THEM}"
        )


def _without_cases(
    source: NamedTable, family: Family, named: dict[str, str], others: dict[str, str], scale: Scale
) -> dict[str, str]:
    """Those of a family's `others` that are classes too. prob_3 may be one, and prob_max or p_value is none."""
    values = {}
    for key, column in others.items():
        try:
            values[key] = source.numbers(column)
        except UserError:
            continue
    if scale != "logits" and values:
        total = sum(source.numbers(column) for column in named.values())
        room = (100 if np.max(total) > 1 + _SLACK else 1) * (1 + _SLACK) - total
        fitting = [key for key, own in values.items() if own.any() and ((own >= 0) & (own <= room)).all()]
        if _is_whole(total + sum(values[key] for key in fitting)):
            return {key: others[key] for key in fitting}
    # No sum tells, so the header must.
    is_plain = len(named) > 1 and re.search("prob|logit|softmax", "".join(family))
    return {key: others[key] for key in values if is_plain or (len(named) > 1 and key.isdigit())}


def _is_whole(total: np.ndarray | int) -> bool:
    return any(np.allclose(total, whole, rtol=_SLACK, equal_nan=False) for whole in (1, 100))
