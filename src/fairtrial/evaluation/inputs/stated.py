"""What a user says about their own predictions table, and what its ids have shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Scale = Literal["logits", "percent"] | None  # None: probabilities, or what are plainly percentages


@dataclass(frozen=True)
class Stated:
    positives: Sequence[str] = ()  # the classes that are positive together
    scale: Scale = None
    codes: Sequence[str] = ()  # numeric columns of which each number is a group
    unknown_is_a_class: bool = False  # a label such as `unknown` or `NA`
    ids: Sequence[str] = ()  # the columns of ids, which are no attributes
    knows_patients: bool = False  # whether the subjects are patients
