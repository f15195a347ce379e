"""What can be measured on a test split: each metric with its groups, its classes and its smallest cell."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairtrial.config.remarks import Remark, distinct
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.inputs.predictions import Split
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, GROUP_METRICS, METRICS
from fairtrial.evaluation.metrics.kinds import Metric
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.warnings import Caution

MIN_SUBJECTS = 10


class Key(NamedTuple):
    metric: str
    attribute: str = ""
    group: str = ""
    finding: str = ""  # empty for the whole task


class Contrast(NamedTuple):
    attribute: str
    first: str
    second: str

    @property
    def name(self) -> str:
        return f"{self.first} - {self.second}"


@dataclass(frozen=True)
class Quantity:
    key: Key
    groups: tuple[int, ...]  # the resampler's: one, the two of a contrast, or all that an attribute compares
    classes: tuple[int, ...] | None  # what a multi-class mean runs over; None if there is no choice
    cases: int
    subjects: int
    smallest: int = 0  # subjects in the smallest cell
    cell: str = ""  # that cell and its size, in words
    undefined: Remark | None = None  # why there is no value
    notes: tuple[Remark, ...] = ()
    effective: float = 0.0  # the smallest cell's subjects, as (sum of cases)² / (sum of each subject's cases²)
    left_out: Remark | None = None  # the groups that are too small to be compared

    @property
    def metric(self) -> Metric:
        return METRICS[self.key.metric]

    @property
    def sample_size(self) -> float:
        return max(self.effective or self.smallest, 2)

    @property
    def unit(self) -> float:
        """How far one subject of the smallest cell can move the value."""
        shared_by = len(self.classes) if self.classes and self.metric.over_classes != "lowest" else 1
        return self.metric.leverage / self.sample_size / shared_by

    @property
    def uneven(self) -> Remark | None:
        if not 0 < self.effective < self.smallest / 2:
            return None
        return Remark.headed(
            Caution.UNEVEN, f"{self.smallest:,} or more subjects weigh as only {self.effective:.0f} equal ones"
        )

    @property
    def spans_groups(self) -> bool:
        return self.key.metric in ATTRIBUTE_METRICS

    @property
    def is_contrast(self) -> bool:
        return not self.spans_groups and len(self.groups) == 2

    @property
    def is_size_of_contrast(self) -> bool:
        """So is a gap in one rate, with two groups and two classes."""
        return self.metric.is_gap and len(self.metric.built_on) == 1 and len(self.groups) == 2 and not self.classes

    @property
    def too_small(self) -> Remark | None:
        return Remark.headed(Caution.TOO_SMALL, self.cell) if self.cell and self.smallest < MIN_SUBJECTS else None


def plan(
    split: Split, resampler: Resampler, contrasts: Iterable[Contrast], metrics: Collection[str] = METRICS
) -> dict[Key, Quantity]:
    """Every quantity of a split. An attribute with no stated contrast gets those that suggest themselves."""
    counts = _Counts(split, resampler)
    contrasts = list(contrasts)
    metrics = [key for key in metrics if split.task in METRICS[key].tasks]
    metrics = [key for key in metrics if not METRICS[key].setting or getattr(resampler, METRICS[key].setting)]
    per_group = [metric for metric in GROUP_METRICS if metric in metrics]
    found = [counts.quantity(Key(metric), [0]) for metric in per_group]
    for name, attribute in split.attributes.items():
        place = {group: resampler.groups.index((name, group)) for group in attribute.groups}
        present = [group for group in attribute.groups if counts.cases[place[group]]]
        compared = [group for group in present if group != UNKNOWN]
        stated = [contrast for contrast in contrasts if contrast.attribute == name]
        sizes = {group: counts.subjects[place[group]] for group in compared}
        rows = [(metric, "", compared) for metric in ATTRIBUTE_METRICS if metric in metrics]
        rows += [(metric, group, [group]) for metric in per_group for group in present]
        rows += [(m, pair.name, [*pair[1:]]) for m in per_group for pair in stated or _default_contrasts(name, sizes)]
        for metric, group, members in rows:
            key, places = Key(metric, name, group), [place[member] for member in members]
            quantity = counts.quantity(key, places) if group else counts.of_large_groups(key, places)
            unknown = counts.cases[place[UNKNOWN]] if quantity.spans_groups else 0
            notes = (
                *quantity.notes,
                quantity.left_out,
                f"{unknown:,} cases of unknown {name} are left out" if unknown else "",
                *attribute.notes,
            )
            found.append(replace(quantity, notes=distinct(notes)))
    return {quantity.key: quantity for quantity in found}


def left_out(attribute: str, groups: list[str]) -> Remark:
    names = ", ".join(f"'{group}'" for group in groups)
    return Remark.headed(Caution.LEFT_OUT, f"{attribute} {names}, with under {MIN_SUBJECTS} subjects in a cell")


def _default_contrasts(attribute: str, sizes: dict[str, int]) -> list[Contrast]:
    """The only pair, or each of a few groups against the largest. The choice never looks at results."""
    if len(sizes) == 2:
        return [Contrast(attribute, *sizes)]
    if " x " in attribute or not 2 < len(sizes) <= 6:
        return []
    largest = max(sizes, key=sizes.__getitem__)
    return [Contrast(attribute, group, largest) for group in sizes if group != largest]


class _Counts:
    """Cases and subjects by group and class."""

    def __init__(self, split: Split, resampler: Resampler) -> None:
        self.classes, self.groups = split.classes, resampler.groups
        self.scored = all(len(run.scores) for runs in split.runs.values() for run in runs.values())
        groups, classes = len(self.groups), len(self.classes)
        self.cases = np.bincount(resampler.group, minlength=groups)
        seen, cases = np.unique(
            (resampler.group * resampler.subjects + resampler.subject) * classes + resampler.label, return_counts=True
        )
        member, label = np.divmod(seen, classes)
        members, first, labels_held = np.unique(member, return_index=True, return_counts=True)
        self.member_group, self.member_subject = np.divmod(members, resampler.subjects)
        self.subjects = np.bincount(self.member_group, minlength=groups)
        cell = member // resampler.subjects * classes + label
        self.positive = np.bincount(cell, minlength=groups * classes).reshape(groups, classes)
        # A subject with cases of two classes is among the negatives of both.
        only = np.bincount(cell[first[labels_held == 1]], minlength=groups * classes).reshape(groups, classes)
        self.negative = self.subjects[:, None] - only
        self._distinct: dict[tuple[int, ...], int] = {}
        # Each member's cases: [member, class].
        held = np.zeros((len(members), classes))
        held[np.repeat(np.arange(len(members)), labels_held), label] = cases
        everything = held.sum(axis=1, keepdims=True)
        self.effective = {
            kind: self._effective(counts)
            for kind, counts in (("all", everything), ("positive", held), ("negative", everything - held))
        }

    def _effective(self, counts: np.ndarray) -> np.ndarray:
        """[group, column]: how many equally large subjects would be as informative."""
        sums, squares = (
            np.stack([np.bincount(self.member_group, column, len(self.groups)) for column in values.T], axis=1)
            for values in (counts, counts**2)
        )
        return sums**2 / np.maximum(squares, 1)

    def of_large_groups(self, key: Key, groups: list[int]) -> Quantity:
        """A per-attribute metric without the groups that are too small for it, if that leaves two."""
        if len(self.classes) == 2:
            kinds = METRICS[key.metric].cells
            large = [group for group in groups if min(self._cells(kinds, [group], [1]))[0] >= MIN_SUBJECTS]
        else:
            large = [group for group in groups if np.minimum(self.positive, self.negative)[group].max() >= MIN_SUBJECTS]
        if not 2 <= len(large) < len(groups):
            return self.quantity(key, groups)
        small = [self.groups[group][1] for group in groups if group not in large]
        return replace(self.quantity(key, large), left_out=left_out(key.attribute, small))

    def quantity(self, key: Key, groups: list[int]) -> Quantity:
        if tuple(groups) not in self._distinct:
            inside = np.isin(np.arange(len(self.groups)), groups)[self.member_group]
            self._distinct[tuple(groups)] = int(np.count_nonzero(np.bincount(self.member_subject[inside])))
        blank = Quantity(key, tuple(groups), None, int(self.cases[groups].sum()), self._distinct[tuple(groups)])
        metric, binary = blank.metric, len(self.classes) == 2
        if metric.needs_scores and not self.scored:
            return replace(blank, undefined=Remark.note("the table has no scores"))
        if blank.spans_groups and len(groups) < 2:
            return replace(blank, undefined=Remark.note(f"{key.attribute} has fewer than two groups"))
        if metric.over_classes == "undefined" and not binary:
            return replace(blank, undefined=Remark.note("there is no positive class"))
        classes, note = [1], ""
        if not binary and metric.over_classes != "pooled":
            least = MIN_SUBJECTS if len(groups) > 1 else 1
            enough = (np.minimum(self.positive, self.negative)[groups] >= least).all(axis=0)
            classes = np.flatnonzero(enough).tolist()
            if not classes:
                cell = min(self._cells(("all",), groups, []))[1] + ", too few to measure any class against the rest"
                return replace(blank, cell=cell, undefined=Remark.headed(Caution.TOO_SMALL, cell))
            blank = replace(blank, classes=tuple(classes))
            if absent := ", ".join(name for name, kept in zip(self.classes, enough, strict=True) if not kept):
                why = f"fewer than {MIN_SUBJECTS} subjects in a compared group" if len(groups) > 1 else "no cases"
                note = f"classes left out, with {why}: {absent}"
        smallest, cell = min(self._cells(metric.cells, groups, classes))
        # F1 needs no case of a class: it is then 0, or the class drops out, as in scikit-learn.
        defined = smallest > 0 or (metric.over_classes == "occurring" and self.cases[groups].all())
        effective = min(
            float(self.effective[kind][np.ix_(groups, [0] if kind == "all" else classes)].min())
            for kind in metric.cells
        )
        undefined = None if defined else Remark.note(cell)
        return replace(
            blank, smallest=smallest, cell=cell, notes=distinct([note]), undefined=undefined, effective=effective
        )

    def _cells(self, kinds: tuple[str, ...], groups: list[int], classes: list[int]) -> Iterator[tuple[int, str]]:
        for group in groups:
            who = "{} '{}'".format(*self.groups[group]) if group else "the test split"
            if "all" in kinds:
                yield int(self.subjects[group]), f"{who} has {self.subjects[group] or 'no'} subjects"
            for kind, counts in (("positive", self.positive), ("negative", self.negative)):
                for target in classes if kind in kinds else ():
                    count = int(counts[group, target])
                    of = f" for class {self.classes[target]}" if len(self.classes) > 2 else ""
                    yield count, f"{who} has {count or 'no'} {kind} subjects{of}"
