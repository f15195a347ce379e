"""What can be measured on a test split: each metric with its groups, its classes and its smallest cell."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fairtrial.config.remarks import Remark, distinct, marked
from fairtrial.evaluation.inputs.attributes import UNKNOWN, Attribute
from fairtrial.evaluation.inputs.predictions import Split
from fairtrial.evaluation.metrics.kinds import AttributeMetric, Metric
from fairtrial.evaluation.statistics.cells import Cells, least
from fairtrial.evaluation.statistics.quantities import (
    MIN_CLUSTERS,
    MIN_SUBJECTS,
    Contrast,
    Key,
    Quantity,
    in_group,
    left_out,
)
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.warnings import Caution


def contrasts_of(split: Split, stated: Iterable[Contrast], adjust: tuple[str, ...] = ()) -> list[Contrast]:
    """Each raw, and as adjusted. An attribute with no stated contrast gets those that suggest themselves."""
    found = []
    for name, attribute in split.attributes.items():
        for contrast in [one for one in stated if one.attribute == name] or _default_contrasts(name, attribute, split):
            general = contrast._replace(adjusted=tuple(column for column in adjust if column != name))
            found += [contrast._replace(adjusted=()), general, contrast]
    return list(dict.fromkeys(found))


def _default_contrasts(name: str, attribute: Attribute, split: Split) -> list[Contrast]:
    """The only pair, or each of a few groups against the largest. The choice never looks at results."""
    counts = [len(np.unique(split.subjects[attribute.codes == code])) for code in range(len(attribute.groups) - 1)]
    sizes = {group: count for group, count in zip(attribute.groups, counts, strict=False) if count}
    if len(sizes) == 2:
        first, second = sizes
        return [Contrast(name, first, second)]
    if " x " in name or not 2 < len(sizes) <= 6:
        return []
    largest = max(sizes, key=sizes.__getitem__)
    return [Contrast(name, group, largest) for group in sizes if group != largest]


def with_strata(split: Split, contrasts: Iterable[Contrast]) -> Split:
    """For the resampler: an adjusted contrast's two groups in each stratum, in turn, are one more attribute."""
    attributes = dict(split.attributes)
    for contrast in (one for one in contrasts if one.adjusted):
        own, columns = split.attributes[contrast.attribute], [split.strata[name] for name in contrast.adjusted]
        first, second = (own.codes == own.groups.index(group) for group in contrast[1:3])
        known = (first | second) & np.all([one.codes < len(one.groups) - 1 for one in columns], axis=0)
        seen, stratum = np.unique(np.c_[tuple(one.codes[known] for one in columns)], axis=0, return_inverse=True)
        codes = np.full(len(known), 2 * len(seen))
        codes[known] = 2 * stratum.ravel() + second[known]
        attributes[repr(contrast)] = Attribute([*map(str, range(2 * len(seen))), UNKNOWN], codes)
    return replace(split, attributes=attributes)


def plan(
    split: Split,
    resampler: Resampler,
    contrasts: Sequence[Contrast],
    metrics: Sequence[Metric],
    finding: str = "",
    by_class: Sequence[Metric] = (),
    *,
    classes_by_group: bool = False,
) -> dict[Key, Quantity]:
    """Every quantity of a split. With over two classes, each is also a finding, which has the metrics `by_class`."""
    planner = _Planner(split, resampler)
    found = [*planner.overall(finding, None, metrics), *planner.by_group(finding, None, metrics, contrasts)]
    for place, name in enumerate(split.classes if len(split.classes) > 2 else ()):
        found += planner.overall(name, place, by_class)
        found += planner.by_group(name, place, by_class, contrasts) if classes_by_group else []
    return {quantity.key: quantity for quantity in found}


class _Planner:
    def __init__(self, split: Split, resampler: Resampler) -> None:
        self.split, self.classes, self.groups = split, split.classes, resampler.groups
        self.place = {group: place for place, group in enumerate(self.groups)}
        self.scored = all(len(run.scores) for runs in split.runs.values() for run in runs.values())
        self.cases = np.bincount(resampler.group, minlength=len(self.groups))
        self.subjects = Cells(resampler, resampler.subject)
        self.clusters = None if split.clusters is None else Cells(resampler, split.clusters[resampler.case])
        self.both = np.minimum(self.subjects.counts["positive"], self.subjects.counts["negative"])

    def overall(self, finding: str, only: int | None, metrics: Sequence[Metric]) -> list[Quantity]:
        """`only` is one class of several, which is set against the rest."""
        own = [metric for metric in metrics if not isinstance(metric, AttributeMetric)]
        return [self.quantity(Key(metric.key, finding=finding), metric, [0], only) for metric in own]

    def by_group(
        self, finding: str, only: int | None, metrics: Sequence[Metric], contrasts: Sequence[Contrast]
    ) -> Iterator[Quantity]:
        spanning = [metric for metric in metrics if isinstance(metric, AttributeMetric)]
        per_group = [metric for metric in metrics if not isinstance(metric, AttributeMetric)]
        for name, attribute in self.split.attributes.items():
            place = {group: self.place[name, group] for group in attribute.groups}
            present = [group for group in attribute.groups if self.cases[place[group]]]
            compared, unknown = [place[group] for group in present if group != UNKNOWN], self.cases[place[UNKNOWN]]
            found = [self.of_large_groups(Key(one.key, name, "", finding), one, compared, only) for one in spanning]
            for metric, group in product(per_group, present):
                found.append(self.quantity(Key(metric.key, name, group, finding), metric, [place[group]], only))
            for metric, pair in product(per_group, (one for one in contrasts if one.attribute == name)):
                if pair.first in place and pair.second in place:
                    key = Key(metric.key, name, pair.name, finding)
                    raw = self.quantity(key, metric, [place[pair.first], place[pair.second]], only)
                    found.append(self.adjusted(raw, pair) if pair.adjusted else raw)
            for one in found:
                left = (
                    f"{unknown:,} cases of unknown {marked('attribute', name)} are left out"
                    if unknown and one.spans_groups
                    else ""
                )
                notes = distinct([*one.notes, one.left_out, left, *attribute.notes])
                yield one if notes == one.notes else replace(one, notes=notes)

    def _targets(self, only: int | None) -> list[int]:
        """Where there is no mean over classes."""
        return [min(len(self.classes) - 1, 1) if only is None else only]

    def of_large_groups(self, key: Key, metric: Metric, groups: list[int], only: int | None) -> Quantity:
        """A per-attribute metric without the groups that are too small for it, if that leaves two."""
        if len(self.classes) > 2 and only is None:
            sizes = self.both[groups].max(axis=1).tolist()
        else:
            sizes = [least(self.subjects.counts, metric.cells, [group], self._targets(only)) for group in groups]
        large = [group for group, size in zip(groups, sizes, strict=True) if size >= MIN_SUBJECTS]
        if not 2 <= len(large) < len(groups):
            return self.quantity(key, metric, groups, only)
        small = [self.groups[group][1] for group in groups if group not in large]
        return replace(self.quantity(key, metric, large, only), left_out=left_out(key.attribute, small))

    def quantity(self, key: Key, metric: Metric, groups: list[int], only: int | None) -> Quantity:
        members, cases = tuple(self.groups[group][1] for group in groups), int(self.cases[groups].sum())
        blank = Quantity(key, metric, members, tuple(groups), cases, self.subjects.distinct(tuple(groups)))
        several = len(self.classes) > 2
        if metric.needs_scores and not self.scored:
            return replace(blank, undefined=Remark.note("the table has no scores"))
        if blank.spans_groups and len(groups) < 2:
            return replace(
                blank, undefined=Remark.note(f"{marked('attribute', key.attribute)} has fewer than two groups")
            )
        if metric.over_classes == "undefined" and several:
            return replace(blank, undefined=Remark.note("there is no positive class"))
        classes, note = self._targets(only), ""
        if several and only is None and metric.over_classes != "pooled":
            enough = (self.both[groups] >= (MIN_SUBJECTS if len(groups) > 1 else 1)).all(axis=0)
            classes = np.flatnonzero(enough).tolist()
            if not classes:
                cell = min(self._cells(("all",), groups, [0]))[1] + ", too few to measure any class against the rest"
                return replace(blank, cell=cell, undefined=Remark.headed(Caution.TOO_SMALL, cell))
            if absent := ", ".join(name for name, kept in zip(self.classes, enough, strict=True) if not kept):
                why = f"fewer than {MIN_SUBJECTS} subjects in a compared group" if len(groups) > 1 else "no cases"
                note = f"classes left out, with {why}: {absent}"
        smallest, cell = min(self._cells(metric.cells, groups, classes))
        # F1 needs no case of a class: it is then 0, or the class drops out, as in scikit-learn.
        defined = smallest > 0 or (metric.over_classes == "occurring" and self.cases[groups].all())
        found = replace(
            blank,
            classes=tuple(classes) if several and metric.over_classes != "pooled" else None,
            smallest=smallest,
            cell=cell,
            effective=least(self.subjects.effective, metric.cells, groups, classes),
            per_case=min(self.subjects.effective["all"][one, 0] / max(self.cases[one], 1) for one in groups),
            # Training aims at the overall AUC, or at calling most cases rightly, so its luck cancels in those alone.
            follows_training=bool(key.attribute) or (len(self.classes) == 2 and metric.key != "auc"),
            notes=distinct([note]),
            undefined=None if defined else Remark.note(cell),
        )
        if self.clusters is None:
            return found
        count = least(self.clusters.counts, metric.cells, groups, classes)
        few = f"a cell lies in only {count} clusters, and a claim about new ones needs {MIN_CLUSTERS}"
        effective = least(self.clusters.effective, metric.cells, groups, classes)
        return replace(found, clusters=effective, few_clusters=few if count < MIN_CLUSTERS else "")

    def adjusted(self, raw: Quantity, contrast: Contrast) -> Quantity:
        raw = replace(raw, adjusted=contrast.columns)
        if raw.undefined:
            return raw
        places = [place for (name, group), place in self.place.items() if name == repr(contrast) and group != UNKNOWN]
        kinds, classes = raw.metric.cells, list(raw.classes or self._targets(None))
        strata = list(zip(places[::2], places[1::2], strict=True))
        kept = [pair for pair in strata if least(self.subjects.counts, kinds, list(pair), classes)]
        columns = marked("attribute", contrast.columns)
        if not kept:
            return replace(raw, undefined=Remark.note(f"no stratum of {columns} has cases of both groups"))
        used = self.subjects.cases[kinds[0] if len(kinds) == 1 else "all"][:, classes].sum(axis=1)
        weights = used[np.array(kept)].sum(axis=1) / used[np.array(kept)].sum()
        sizes = np.array([[least(self.subjects.effective, kinds, [one], classes) for one in pair] for pair in kept])
        effective = float(1 / (weights**2 @ (1 / sizes)).max())  # a thin stratum with a large weight costs most
        lacking = sum(bool(used[list(pair)].sum()) for pair in strata) - len(kept)
        lost = used[list(raw.groups)].sum() - used[np.array(kept)].sum()
        note = f"{lacking} strata that lack a group, and any cases of unknown stratum, are left out"
        note += f": {lost / used[list(raw.groups)].sum():.0%} of the cases"
        cell = f"the strata of {columns} leave a group as much as {effective:.0f} subjects"
        if effective < min(raw.smallest, MIN_SUBJECTS):
            raw = replace(raw, smallest=int(effective), cell=cell)
        notes = distinct([*raw.notes, note if lost else ""])
        return replace(raw, strata=tuple(kept), effective=min(effective, raw.effective), notes=notes)

    def _cells(self, kinds: tuple[str, ...], groups: list[int], classes: list[int]) -> Iterator[tuple[int, str]]:
        for group, kind in product(groups, kinds):
            who = in_group(*self.groups[group]) if group else "the test split"
            for target in classes[:1] if kind == "all" else classes:
                count = int(self.subjects.counts[kind][group, target])
                of = f" for class {marked('finding', self.classes[target])}" if len(self.classes) > 2 else ""
                yield count, f"{who} has {count or 'no'} " + ("subjects" if kind == "all" else f"{kind} subjects{of}")
