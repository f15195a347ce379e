"""A quantity: one metric of some groups, with the sizes that its interval must allow for."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from fairtrial.config.remarks import Remark, marked
from fairtrial.evaluation.metrics.kinds import AttributeMetric, GroupMetric, Metric
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.resampled import Interval, Resampled
from fairtrial.evaluation.statistics.variances import Runs
from fairtrial.evaluation.warnings import Caution

MIN_SUBJECTS = 10
MIN_CLUSTERS = 4


class Key(NamedTuple):
    metric: str
    attribute: str = ""
    group: str = ""
    finding: str = ""  # empty for the whole task


class Contrast(NamedTuple):
    attribute: str
    first: str
    second: str
    adjusted: tuple[str, ...] = ()  # the columns over whose strata it is standardised

    @property
    def name(self) -> str:
        return f"{self.first} - {self.second}" + (f", adjusted for {self.columns}" if self.adjusted else "")

    @property
    def columns(self) -> str:
        return " and ".join(self.adjusted)


@dataclass(frozen=True, eq=False)
class Quantity:
    key: Key
    metric: Metric
    members: tuple[str, ...]  # by name: one group, the two of a contrast, or all that an attribute compares
    groups: tuple[int, ...]  # the same, as the resampler numbers them
    cases: int
    subjects: int
    classes: tuple[int, ...] | None = None  # what a multi-class mean runs over; None if there is no choice
    findings: tuple[str, ...] = ()  # what a mean over findings runs over
    adjusted: str = ""  # the columns that a contrast is adjusted for
    strata: tuple[tuple[int, int], ...] = ()  # its two groups in each of their strata, as the resampler numbers them
    smallest: int = 0  # subjects in the smallest cell
    cell: str = ""  # that cell and its size, in words
    effective: float = 0.0  # the smallest cell's subjects, as (sum of cases)² / (sum of each subject's cases²)
    per_case: float = 1.0  # the same of all its cases, as a share of them
    calls: float = inf  # for a predictive value, the predictions that it is a share of
    clusters: float = inf  # where those are resampled: the fewest in a cell, counted as `effective` is
    few_clusters: str = ""  # a cell that has too few of them, in words
    follows_training: bool = False  # see `Noise.variance`
    extremes: Interval | None = None  # of a number for each case: its lowest and highest, with 0 among them
    undefined: Remark | None = None  # why there is no value
    notes: tuple[Remark, ...] = ()
    left_out: Remark | None = None  # the groups that are too small to be compared

    @property
    def sample_size(self) -> float:
        """Of what is resampled."""
        return max(min(self.effective or self.smallest, self.clusters), 2)

    @property
    def unit(self) -> float:
        """How far one subject of the smallest cell can move the value."""
        shared_by = len(self.classes) if self.classes and self.metric.over_classes != "lowest" else 1
        return self.metric.leverage / max(self.effective or self.smallest, 2) / shared_by / max(len(self.findings), 1)

    def effect(self, values: Resampled, runs: Runs, floor: float = 1, room: Interval | None = None) -> Effect:
        """`floor` is how much of the allowance for unseen failures it gets."""
        if self.extremes and not room:  # a difference of two cases
            room = (self.extremes[1] - self.extremes[0],) * 2
        elif self.calls < inf or (isinstance(self.metric, GroupMetric) and self.metric.interval == "log"):
            # A few large errors among many cases make the value, so unseen ones come on top of the variance.
            room = 1, 1
        unit = floor * self.unit
        return Effect(values, self.sample_size, unit, runs, follows_training=self.follows_training, room=room)

    @property
    def uneven(self) -> Remark | None:
        if self.strata or not 0 < self.effective < self.smallest / 2:
            return None
        return Remark.headed(
            Caution.UNEVEN, f"{self.smallest:,} or more subjects weigh as only {self.effective:,.0f} equal ones"
        )

    @property
    def spans_groups(self) -> bool:
        return isinstance(self.metric, AttributeMetric)

    @property
    def is_contrast(self) -> bool:
        return not self.spans_groups and len(self.members) == 2

    @property
    def is_size_of_contrast(self) -> bool:
        """So is a gap in one rate, with two groups and two classes."""
        single = len(self.metric.built_on) == 1 and not self.classes and not self.findings
        return self.metric.is_gap and single and len(self.members) == 2

    @property
    def too_small(self) -> Remark | None:
        cell = self.cell if self.smallest < MIN_SUBJECTS else self.few_clusters
        return Remark.headed(Caution.TOO_SMALL, cell) if cell else None


def in_group(attribute: str, *groups: str) -> str:
    """For a sentence, as in `sex 'female'`."""
    names = ", ".join(f"'{marked('group', group, attribute)}'" for group in groups)
    return f"{marked('attribute', attribute)} {names}"


def left_out(attribute: str, groups: list[str]) -> Remark:
    return Remark.headed(
        Caution.LEFT_OUT, f"{in_group(attribute, *groups)}, with under {MIN_SUBJECTS} subjects in a cell"
    )
