"""What a user says about their own predictions table, and what its ids have shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fairtrial.tables.names import BlankRule, UncertainRule

Scale = Literal["logits", "percent"] | None  # None: probabilities, or what are plainly percentages


@dataclass(frozen=True)
class Stated:
    positives: Sequence[str] = ()  # the classes that are positive together, or the findings that are picked
    scale: Scale = None
    codes: Sequence[str] = ()  # numeric columns of which each number is a group
    blank: BlankRule = "error"
    uncertain: UncertainRule = "class"
    ids: Sequence[str] = ()  # the columns of ids, which are no attributes
    knows_patients: bool = False  # whether the subjects are patients
    subset: bool = False  # whether a case that some run lacks may be left out
    findings: bool = False
    label_columns: Mapping[str, str] = field(default_factory=dict)  # by finding, in place of `label`
    values: Sequence[str] = ()  # columns with a number for each case
    grades: Sequence[str] = ()  # the classes, lowest first
    cuts: Sequence[str] = ()  # grades, each of which makes the finding "this grade or more"
