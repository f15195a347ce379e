"""What a page and its exports need to know, whether it comes from a trial or from an audited table."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from math import isnan

import numpy as np
import pandas as pd

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.predictions import Condition, Predictions, Split
from fairtrial.evaluation.protocol import TrialStanding
from fairtrial.evaluation.results import Evaluation, rows_of
from fairtrial.evaluation.rows import Row, grouped, judged_claims, warnings_of
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.verdicts import posthoc
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting.html import Html, fragment, tag
from fairtrial.reporting.names import Names, require_distinct_rows
from fairtrial.reporting.population import Population
from fairtrial.reporting.repeats import warnings_once
from fairtrial.reporting.task import TaskView, view_of
from fairtrial.reporting.units import PLURALS, worded
from fairtrial.reporting.words import images_of, interval, measure, under
from fairtrial.training.description import Reference, threshold_in_words

CURVE_ARMS = 4
MISSED_BY = 0.05  # a shortfall from a target that is named even if chance may explain it
THRESHOLD_RANGES = "A range of thresholds is that over the runs or groups."
UNNAMED_ARM = "the model"  # of a table that names none
AT_HALF = "a score of at least 0.5"


class Judged(ABC):
    unit: str = "patient"  # what a subject is: a key of `PLURALS`. A subclass sets it before `__init__` runs

    item = "image"  # what a sentence calls one case
    title: str
    standing = TrialStanding()  # of the claims, in a project's protocol

    def __init__(self, evaluation: Evaluation, predictions: Predictions, judge: JudgeSettings, names: Names) -> None:
        """`evaluation` and `judge` keep their keys. All else has display names in their place."""
        self.evaluation, self.judge, self.names = evaluation, judge, names
        keyed = rows_of(evaluation.estimates)
        require_distinct_rows(keyed, estimates := names.rows(keyed, self.unit))
        self.by_finding = grouped(estimates, lambda row: row.finding)
        self.estimates = self.by_finding[""]  # of the whole task
        self.comparisons = names.rows(rows_of(evaluation.comparisons), self.unit)
        self.claims = judged_claims(names.rows(rows_of(evaluation.claims), self.unit), self.comparisons)
        self.claimed = [row for row in self.comparisons if row.claim]
        self.predictions = replace(predictions, conditions=[_named(one, names) for one in predictions.conditions])
        self._keyed = predictions.conditions
        self._tests = {(one.name, one.finding): one.test for one in self.predictions.conditions}
        # Of the whole task, under the user's own names.
        self.classes = min(self.predictions.conditions, key=lambda one: bool(one.finding)).test.classes
        self.arms = list(dict.fromkeys(arm for test in self._tests.values() for arm in test.runs))

    @property
    @abstractmethod
    def caveats(self) -> list[Remark]:
        """What a reader must know before any figure."""

    @property
    @abstractmethod
    def method_sections(self) -> dict[str, str]:
        """A paragraph under each heading."""

    @property
    @abstractmethod
    def population(self) -> Population:
        """Who was left out, and who was judged."""

    @abstractmethod
    def operating_point(self, condition: str, arm: str, finding: str = "") -> str:
        """How an arm of the predictions turned its scores into classes."""

    @property
    def references(self) -> list[Reference]:
        """Those of the study's own methods."""
        return []

    @property
    def statements(self) -> dict[str, str]:
        """By claim, any that replace the claims' own."""
        return {}

    @property
    def methods(self) -> dict[str, str]:
        """The sections, and then the caveats, so that they can stand alone."""
        return self.method_sections | ({"Caveats": " ".join(map(str, self.caveats))} if self.caveats else {})

    def methods_paragraph(self) -> Html:
        return fragment(*(tag("p", tag("b", f"{heading}. "), text) for heading, text in self.methods.items()))

    @cached_property
    def estimate_table(self) -> pd.DataFrame:
        """Of the whole task."""
        return pd.DataFrame(map(vars, self.estimates))

    @cached_property
    def view(self) -> TaskView:
        return view_of(self.predictions.conditions, self.classes, self.judge)

    @cached_property
    def measured(self) -> set[str]:
        """The metrics that have a value somewhere."""
        return {row.metric for rows in self.by_finding.values() for row in rows if not isnan(row.value)}

    @cached_property
    def scored(self) -> str:
        """What one test case is."""
        return self.unit if self.judge.per_subject else self.item

    def worded(self, text: str) -> str:
        """A sentence about subjects, as one about patients, lesions or images."""
        return worded(text, self.unit)

    @cached_property
    def counted(self) -> str:
        """What a count of subjects is a count of. Where there is no id, the copies of an image count once."""
        copies = self.unit == self.item and any(
            row.subjects != row.cases for row in self.estimates if not row.attribute
        )
        return f"distinct {self.item}s" if copies else PLURALS[self.unit]

    def counts(self, subjects: int, cases: int) -> dict[str, str]:
        """A table's columns of counts. They are one, if each case is a subject."""
        return {self.counted: f"{subjects:,}", PLURALS[self.scored]: f"{cases:,}"}

    def tested(self, cases: int, subjects: int) -> str:
        """Such as `90 images of 40 patients`. A mean over findings has the counts of the largest."""
        tested = self._tested(cases, subjects)
        return f"up to {tested} for each {self.counted_by}" if self.counted_by else tested

    @property
    def counted_by(self) -> str:
        """What findings are called, if they differ in their numbers of cases."""
        sizes = {len(test.labels) for test in self.splits(self.page_conditions[0])}
        return self.view.findings.noun if self.view.findings and len(sizes) > 1 else ""

    def _tested(self, cases: int, subjects: int) -> str:
        if rule := self.judge.per_subject:
            scores = f"{'highest' if rule == 'max' else 'mean'} {'score' if self.view.calls else 'value'}"
            return f"{subjects:,} {self.counted}, each taken as one case with the {scores} of its {self.item}s"
        if cases == subjects and self.unit != self.item:
            return f"{cases:,} {self.counted} with one {self.item} each"
        return images_of(cases, subjects, self.unit, self.item)

    def cautions(self, arms: Collection[str]) -> list[Remark]:
        """The caveats and missed targets; and, if no claim carries them, these arms' warnings."""
        rows = [] if self.claims else [row for own in self.by_finding.values() for row in own if row.arm in arms]
        return [*self.caveats, *self.missed_targets({*arms, *self.table_arms}), *warnings_once(rows)]

    def targets(self, condition: str, arm: str) -> dict[str, float]:
        """The sensitivity or specificity for which an arm's threshold was set."""
        _, kind = self.baselines.get(arm, ("", ""))
        return {str(metric): target for metric, target in self.judge.operating_point.items() if metric == kind}

    def missed_targets(self, arms: Collection[str]) -> list[Remark]:
        found = []
        for finding in dict.fromkeys(finding for (_, finding), test in self._tests.items() if len(test.classes) == 2):
            for row in (row for row in self.by_finding[finding] if row.arm in arms and not row.attribute):
                target = self.targets(row.condition, row.arm).get(row.metric)
                if target and (row.high < target or row.value < target - MISSED_BY):
                    reached = f"{measure(row.metric, finding)} of {interval(row.value, row.low, row.high)}"
                    detail = f"{row.arm} aimed at {target:g}, and reached a {reached} {under(row.condition)}"
                    found.append(Remark.headed(Caution.MISSED_TARGET, detail.strip()))
        return found

    def called_by(self, condition: str, arm: str, finding: str = "") -> str:
        """The operating point of any arm, or of a post-hoc baseline."""
        if arm not in self.baselines:
            return self.operating_point(condition, arm, finding)
        _, kind = self.baselines[arm]
        if kind.startswith("by_"):
            attribute = self.names.column(kind.removeprefix("by_"))
            return f"a threshold for each group of {attribute}, set on validation cases"
        if kind.startswith("at_"):
            other = self.names.arm(kind.removeprefix("at_"))
            return f"the threshold that calls as many validation cases positive as {other}"
        return threshold_in_words(self.targets(condition, arm) or kind)

    @cached_property
    def baselines(self) -> dict[str, tuple[str, str]]:
        """Each post-hoc baseline, with the arm that it was made from and its kind."""
        added = [arm for arm in self.evaluation.estimates["arm"].unique() if self.names.arm(arm) not in self.arms]
        return {
            self.names.arm(arm): (self.names.arm(base), arm.removeprefix(f"{base}+"))
            for base in sorted(self.judge.posthoc, key=len)  # an arm's own name may hold a +
            for arm in added
            if arm.startswith(f"{base}+")
        }

    @cached_property
    def near_constant(self) -> set[tuple[str, str]]:
        """Each (condition, arm) that gives almost every case one class, so that its calls show no gap."""
        overall = (row for row in self.estimates if not row.attribute)
        return {
            (row.condition, row.arm) for row in overall for one in warnings_of(row) if one.kind == Caution.NEAR_CONSTANT
        }

    @property
    def arms_and_baselines(self) -> list[str]:
        return [*self.arms, *self.baselines]

    @cached_property
    def _claimed_arms(self) -> list[str]:
        return list(dict.fromkeys(arm for row in self.claimed for arm in (row.arm, row.control)))

    @cached_property
    def headline_arms(self) -> list[str]:
        """The arms that claims name, or else the leading ones."""
        return ([arm for arm in self._claimed_arms if arm in self.arms] or self._leading_arms)[:CURVE_ARMS]

    @cached_property
    def _leading_arms(self) -> list[str]:
        """The best first, if there are too many to show."""
        ranked = [row.arm for row in self.ranked if row.arm in self.arms] if len(self.arms) > CURVE_ARMS else []
        return list(dict.fromkeys([*ranked, *self.arms]))

    @cached_property
    def ranked(self) -> list[Row]:
        """The estimates that have a rank, from the best down."""
        rows = [row for row in self.estimates if row.condition == self.page_conditions[0] and pd.notna(row.rank)]
        return sorted(rows, key=lambda row: row.rank)

    @cached_property
    def page_conditions(self) -> list[str]:
        """Of the trial's own conditions, the first that is claimed; and every external cohort."""
        own = [name for name, _ in self._tests]
        first = next((row.condition for row in self.claimed if row.condition in own), own[0])
        return [first, *dict.fromkeys(row.condition for row in self.estimates if row.condition not in own)]

    @cached_property
    def table_arms(self) -> list[str]:
        """For results by group: the arms at the user's stated operating point, and then those that claims name.

        An arm that calls almost no case gives way to itself at a tuned threshold, if there is one.
        """
        stated = [arm for arm, (_, kind) in self.baselines.items() if kind in self.judge.operating_point]
        claimed = [arm for arm in self._claimed_arms if arm in self.arms_and_baselines]
        silent = {arm for condition, arm in self.near_constant if condition in self.page_conditions}
        tuned = {base: arm for arm, (base, kind) in self.baselines.items() if kind == "tuned" and base in silent}
        return list(dict.fromkeys([*stated, *(tuned.get(arm, arm) for arm in claimed or self._leading_arms)]))[
            :CURVE_ARMS
        ]

    def test_cases(self, condition: str, finding: str = "") -> Split | None:
        """None for an external cohort, a class, and a mean over findings."""
        return self._tests.get((condition, finding))

    def splits(self, condition: str) -> list[Split]:
        """The test cases of the whole task and of each finding."""
        return [test for (name, _), test in self._tests.items() if name == condition]

    def positives(self, condition: str, attribute: str, group: str, finding: str = "") -> int | None:
        """How many of a group's test cases have the finding, or are of the class."""
        if (test := self.test_cases(condition, finding)) and len(test.classes) == 2:
            positive = test.labels == 1
        elif (test := self.test_cases(condition)) and finding in test.classes:
            positive = test.labels == test.classes.index(finding)
        else:
            return None
        if not attribute:
            return int(positive.sum())
        own = test.attributes[attribute]
        return int(np.sum(positive[own.codes == own.groups.index(group)]))

    @property
    def has_risks(self) -> bool:
        """Whether scores are probabilities. One score for all grades only puts the cases in order."""
        return "brier" in self.measured

    @property
    def thresholds_shown(self) -> str:
        """What `thresholds` are, for a reader."""
        return f"{THRESHOLD_RANGES} If the table has its own calls, a threshold is the lowest score that was called."

    def thresholds(self, condition: str, arm: str, finding: str) -> list[float]:
        """Of an arm's models, or of a post-hoc baseline. An external cohort has those of the trial's own."""
        condition = max((name for name, _ in self._tests if condition.startswith(name)), key=len)
        if not self.has_risks or (test := self.test_cases(condition, finding)) is None or len(test.classes) != 2:
            return []
        if arm in self.baselines:
            return self._baseline_thresholds.get((condition, arm, finding), [])
        return self.own_thresholds(condition, arm, finding) if arm in test.runs else []

    @cached_property
    def _baseline_thresholds(self) -> dict[tuple[str, str, str], list[float]]:
        return {
            (shown.name, self.names.arm(arm), shown.finding): values
            for keyed, shown in zip(self._keyed, self.predictions.conditions, strict=True)
            for arm, values in posthoc.baselines(keyed, self.judge).thresholds.items()
        }

    def own_thresholds(self, condition: str, arm: str, finding: str) -> list[float]:
        """As far as the arm's calls show them. There are none if the calls do not follow the scores."""
        test = self._tests[condition, finding]
        found = []
        for run in test.runs[arm].values():
            folds = np.zeros(len(run.predictions)) if run.folds is None else run.folds
            for fold in np.unique(folds) if len(run.scores) else ():
                scores, called = run.scores[0][folds == fold], run.predictions[folds == fold] == 1
                lowest = 0.5 if np.array_equal(called, scores >= 0.5) else scores[called].min(initial=np.inf)
                if np.isinf(lowest) or not np.array_equal(called, scores >= lowest):
                    return []
                found.append(float(lowest))
        return found


def _named(condition: Condition, names: Names) -> Condition:
    test = condition.test
    attributes = {
        names.column(name): replace(one, groups=[names.group(name, group) for group in one.groups])
        for name, one in test.attributes.items()
    }
    runs = {names.arm(arm): own for arm, own in test.runs.items()}
    test = replace(test, classes=list(map(names.finding, test.classes)), attributes=attributes, runs=runs)
    return replace(condition, name=names.condition(condition.name), finding=names.finding(condition.finding), test=test)
