"""The label, score and prediction columns: which classes there are, and which are positive."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.score_columns import NAME_THEM, class_columns, possible_score_columns
from fairtrial.evaluation.inputs.scores import ScoreColumns
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.tables.labels import (
    MAX_CLASSES,
    NEGATIVE,
    POSITIVE,
    UNKNOWN_LABELS,
    against_the_rest,
    findings,
    has_uncertain,
    is_multi_label,
    refuse_near_misses,
    require_one_spelling,
    the_rest,
    two_sides,
)
from fairtrial.tables.names import column_name, fold, natural

_YES_OR_NO = NEGATIVE | POSITIVE
_UNCERTAIN = "If it means uncertain, pass --uncertain with positive, negative or skip"


@dataclass(frozen=True)
class Outcomes:
    """Per row of the table. A binary task has the classes (negative, positive) and the positive's score alone."""

    classes: list[str]
    labels: np.ndarray
    predictions: np.ndarray
    scores: list[np.ndarray]  # empty if the table has none
    columns: set[str]  # the columns that these came from
    notices: list[str]


def read_outcomes(source: NamedTable, stated: Stated) -> Outcomes:
    if "label" not in source:
        raise UserError(f"{source.name}: no column 'label' ({suggest('label', source.frame.columns[:30])})")
    return _Reader(source, stated).outcomes()


class _Reader:
    def __init__(self, source: NamedTable, stated: Stated) -> None:
        self.source, self.positives, self.scale = source, stated.positives, stated.scale
        self.notices: list[str] = []
        labels = source.text("label")
        source.refuse("label", labels.where(lambda name: not name), "is blank (--blank can be negative or skip)")
        self.has_lists = is_multi_label(labels.names) and (len(labels.names) > 2 or bool(self.positives))
        if self.has_lists and not self.positives:
            lists = "its labels are lists of findings, of which --positive picks one"
            if len(labels.names) > MAX_CLASSES or "score" in source:
                raise UserError(f"{source.name}: {lists}")
            self.notices.append(f"Each list counts as a class, though {lists}.")
        limit = len(source) if self.has_lists else MAX_CLASSES
        self.named = {column: source.names(column, limit) for column in ("label", "prediction") if column in source}
        self.labels = self.named["label"]
        require_one_spelling(self.labels.names, source.name)
        # Each class by its folded name, as the labels spell it.
        self.spelling = {fold(name): name for coded in reversed(self.named.values()) for name in coded.names}
        self.scored = self._score_columns()  # class -> column
        self.spelling = {fold(name): name for name in self.scored} | self.spelling  # one can have scores, yet no case
        if "score" not in source and not self.scored and "prediction" not in source:
            raise UserError(
                f"{source.name}: needs a column 'score', a column 'score_<class>' per class, or 'prediction'. Name "
                "yours with --score, --class-score or --prediction"
            )
        if stated.blank != "class":
            self._refuse_unknown()
            self._refuse_words_among_grades()
        self._refuse_other_numbering()

    def _score_columns(self) -> dict[str, str]:
        if "score" in self.source and (self.positives or len(self.spelling) <= 2):
            return {}
        classes = dict(self.spelling)
        if self.positives:
            members = [one for name in self.spelling.values() for one in findings(name)] if self.has_lists else []
            classes = {fold(name): name for name in (*self.positives, *members)} | classes
        return class_columns(self.source, list(classes.values()), self.labels, self.scale, self.notices)

    def _refuse_unknown(self) -> None:
        """A word such as `unknown` is a class only to a model that scores it."""
        unknown = UNKNOWN_LABELS - (set() if self.positives else set(map(fold, self.scored)))
        problem = "has missing values (--blank can be negative or skip, or class if the word names one)"
        self.source.refuse("label", self.labels.where(lambda name: fold(name) in unknown), problem)
        if predictions := self.named.get("prediction"):
            unknown = UNKNOWN_LABELS - set(map(fold, self.scored))
            advice = "To leave those cases out, make the cells blank and pass --subset"
            wrong = predictions.where(lambda name: fold(name) in unknown)
            self.source.refuse("prediction", wrong, "has missing values", advice)

    def _refuse_words_among_grades(self) -> None:
        """Beside 0 and 1, or grades, a word such as `ungradable` or `#DIV/0!` must not pass for one more negative."""

        def is_word(name: str) -> bool:
            return not re.match(r"(not )?[\[({]?'?-?\d|\[\]", name) and fold(name) not in _YES_OR_NO

        if self.positives and not any(map(is_word, self.positives)) and len(self.labels.names) > 2:
            stray = self.labels.where(lambda name: is_word(name) and name not in self.scored)
            advice = "If they mean unknown, make the cells blank and pass --blank skip. If not, pass --blank class"
            self.source.refuse("label", stray, "has words that would count as negative", advice)

    def _refuse_other_numbering(self) -> None:
        predicted = set(self.named["prediction"].names) if "prediction" in self.named else set()
        shifted = {str(int(name) + 1) if name.isdecimal() else "" for name in predicted}
        if {"0", "1"} <= predicted and "0" not in self.scored and shifted == set(self.labels.names):
            problem = "column 'prediction' counts the classes from 0, and 'label' from 1; write both alike"
            raise UserError(f"{self.source.name}: {problem}")

    def outcomes(self) -> Outcomes:
        if self._needs_merging():
            classes, place, scores = self._against_the_rest()
        else:
            classes, place, scores = self._as_they_are()
        coded = {
            column: np.array([place[column][fold(name)] for name in names.names], np.int16)[names.codes]
            for column, names in self.named.items()
        }
        predictions = coded.get("prediction")
        if predictions is None:
            predictions = (np.argmax(scores, axis=0) if len(scores) > 1 else scores[0] >= 0.5).astype(np.int16)
        if len(scores) > 1 and np.abs(sum(scores) - 1).max() > 0.05:
            self.notices.append("The class scores of some rows do not add up to 1, so brier and ece may mislead.")
        others = possible_score_columns(self.source, self.labels.names)  # such as the logits beside the probabilities
        used = {"label", "prediction", "score", *self.scored.values(), *others}
        return Outcomes(classes, coded["label"], predictions, scores, used, self.notices)

    def _needs_merging(self) -> bool:
        """Whether --positive makes two sides of more classes, or of lists."""
        if len(self.positives) != 1:
            return bool(self.positives)
        positive, classes = fold(self.positives[0]), self.spelling.keys()
        if classes <= _YES_OR_NO and not {"0", "-1"} <= classes:
            return False
        return self.has_lists or len(classes) > 2 or positive not in classes

    def _scores(self, columns: list[str]) -> ScoreColumns:
        return ScoreColumns(self.source, columns, self.scale, self.notices)

    def _as_they_are(self) -> tuple[list[str], dict[str, dict[str, int]], list[np.ndarray]]:
        """The classes; for each column, the place among them of each folded name; and the scores."""
        source, spelling = self.source, self.spelling
        if len(spelling) > MAX_CLASSES:
            raise source.too_many("label", len(spelling), MAX_CLASSES)
        if has_uncertain(spelling) and not self.scored:
            if "score" in source:
                raise UserError(f"{source.name}: the label -1 would be a third class, with no score. {_UNCERTAIN}")
            self.notices.append(f"The label -1 counts as a third class. {_UNCERTAIN}.")
        place = two_sides(spelling.values(), next(iter(self.positives), None), source.name, "--positive")
        if place is None:
            classes = sorted(spelling.values(), key=natural)
            place = {fold(name): index for index, name in enumerate(classes)}
            return classes, dict.fromkeys(self.named, place), self._class_scores(classes)
        classes = [next((spelling[key] for key in place if place[key] == side), str(side)) for side in (0, 1)]
        scores = []
        if "score" in source:
            scores = [self._scores(["score"]).of_classes(["score"])]
        elif self.scored:
            positive = [column for name, column in self.scored.items() if place[fold(name)]]
            scores = [self._scores(list(self.scored.values())).of_classes(positive[:1])]
        return classes, dict.fromkeys(self.named, place), scores

    def _class_scores(self, classes: list[str]) -> list[np.ndarray]:
        if "score" not in self.source and not self.scored:
            return []
        advice = "To set some classes against the rest, pass --positive for each"
        if not self.scored:
            # A stray value in a binary column is the likely cause, and it is the rarest.
            column, coded = max(self.named.items(), key=lambda item: len(item[1].names))
            problem = f"makes {len(classes)} classes ({', '.join(classes[:10])}), which need a 'score_<class>' each"
            self.source.refuse(column, coded.codes == np.bincount(coded.codes).argmin(), problem, advice)
        columns = {fold(name): column for name, column in self.scored.items()}
        for column, coded in self.named.items():
            unscored = coded.where(lambda name: fold(name) not in columns)
            self.source.refuse(column, unscored, "has a class with no column 'score_<class>'", advice)
        return self._scores([columns[fold(name)] for name in classes]).of_each()

    def _against_the_rest(self) -> tuple[list[str], dict[str, dict[str, int]], list[np.ndarray]]:
        """The same for two sides: the classes of --positive, and all others."""
        if "-1" not in {*map(fold, self.positives), *map(fold, self.scored)}:
            uncertain = self.labels.where(lambda name: fold(name) == "-1")
            self.source.refuse("label", uncertain, "has -1, which would count as negative", _UNCERTAIN)
        # A model that was trained with the same --positive calls its two classes `A or B` and `not A or B`.
        wanted = frozenset().union(*map(_members, self.positives))
        own = {key: 1 for key in self.spelling if _members(key) == wanted}
        own |= {key: 0 for key in self.spelling if re.match("not[ _]", key) and _members(key[4:]) == wanted}
        positives, names = list(self.positives), [name for key, name in self.spelling.items() if own.get(key) != 0]
        if any(re.search("[ _]or[ _]", key) for key in own):
            positives = [one for name in positives for part in name.split(" or ") for one in findings(part)]
            names = [*positives, *names]
        merged = against_the_rest(names, positives, self.source.name)
        finding = min(filter(None, merged.values()), key=len)  # the other side's name is longer by `not `
        place = {fold(name): int(side == finding) for name, side in merged.items()} | own
        if not any(place[fold(name)] for name in self.labels.names):
            strange = self.labels.where(lambda name: name not in self.scored and fold(name) not in own)
            self.source.refuse("label", strange, f"has no case of {finding}, and classes that the model lacks")
        rest = Counter({name: count for name, count in self._case_counts().items() if not place[fold(name)]})
        refuse_near_misses(rest, positives, self.source.name, "--positive")
        if rest and not self.has_lists:
            self.notices.append(the_rest(rest, f"not {finding}")[0])
        scores = self._merged_score(place, own)
        places = {"label": place}
        if "prediction" in self.named:
            places["prediction"] = self._predicted_sides(place, own, scores)
        return [f"not {finding}", finding], places, scores

    def _case_counts(self) -> dict[str, int]:
        """Of each label. A case has a row for each run."""
        codes = self.labels.codes
        if "case" in self.source:
            codes = codes[~self.source.frame["case"].duplicated().to_numpy()]
        return dict(zip(self.labels.names, np.bincount(codes, minlength=len(self.labels.names)).tolist(), strict=True))

    def _merged_score(self, place: dict[str, int], own: dict[str, int]) -> list[np.ndarray]:
        if "score" in self.source:
            return [self._scores(["score"]).of_classes(["score"])]
        if not self.scored:
            return []
        columns = {fold(name): column for name, column in self.scored.items()}
        whole = [column for key, column in columns.items() if own.get(key)]
        if whole and self.has_lists and 0 not in own.values():  # each finding has its own sigmoid
            return [self._scores(whole[:1]).of_classes(whole)]
        if self.has_lists and not whole:
            raise UserError(
                f"{self.source.name}: a case can have several findings, so their scores cannot be added up. "
                "Name the column for those of --positive with --score"
            )
        needed = [name for name in self.labels.names if place[fold(name)] and not whole]
        if self.scale == "logits" and len(columns) > 1 and 0 not in own.values():
            needed = self.labels.names  # a softmax needs them all
        summed = whole[:1] or [column for key, column in columns.items() if place[key]]
        if lacking := [name for name in needed if fold(name) not in columns] or ([] if summed else self.positives):
            raise UserError(f"{self.source.name}: no column holds the scores of {lacking[0]}. {NAME_THEM}")
        score = self._scores(list(columns.values())).of_classes(summed)
        problem = "and those of the other positive classes add up to more than 1"
        self.source.refuse(summed[0], score > 1.05, problem, "Name the positive score with --score")
        return [score.clip(0, 1)]

    def _predicted_sides(self, place: dict[str, int], own: dict[str, int], scores: list[np.ndarray]) -> dict[str, int]:
        """A prediction is one of the classes, or says yes or no to the positive ones together."""
        predictions = self.named["prediction"]
        keys, known = set(map(fold, predictions.names)), {*map(fold, [*self.labels.names, *self.scored]), *own}
        answers = {key: int(key in POSITIVE) for key in keys}
        if keys <= _YES_OR_NO and len(self.scored) < 2 and any(place[key] != answers[key] for key in keys):
            said_yes = predictions.where(lambda name: fold(name) in POSITIVE)
            if not keys & known or (scores and np.array_equal(said_yes, scores[0] >= 0.5)):
                self.notices.append("The predictions are read as yes or no to the positive classes together.")
                return answers
            raise UserError(
                f"{self.source.name}: the predictions {' and '.join(predictions.names)} could be classes, or yes and "
                "no to those of --positive. Write them as yes and no"
            )
        if not self.has_lists and not any(place[key] for key in keys):
            strange = predictions.where(lambda name: fold(name) not in known)
            self.source.refuse("prediction", strange, "is never positive, and has classes that no label has")
        return place


def _members(name: str) -> frozenset[str]:
    """The classes that a name such as `A or B` joins, as a header spells them."""
    return frozenset(column_name(fold(one)) for part in re.split("[ _]or[ _]", name) for one in findings(part))
