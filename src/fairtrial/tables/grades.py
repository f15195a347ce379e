"""When the order of a table's grades is certain."""

import re
from collections.abc import Collection

_NUMBER = r"(?<![\w.])-?\d+(?:[.,]\d+)?|\d+"


def grade_numbers(grades: Collection[str]) -> dict[str, float] | None:
    """The number in each, as in `2`, `R2` or `2 - moderate`; None unless each has one of its own.

    Nothing else gives an order: the alphabet would put `none` between `moderate` and `severe`.
    """
    found = {name: re.findall(_NUMBER, name) for name in grades}
    numbers = {name: float(own[0].replace(",", ".")) for name, own in found.items() if len(own) == 1}
    return numbers if len(set(numbers.values())) == len(grades) else None


def may_mean_ungradable(numbers: dict[str, float]) -> bool:
    """Whether -1 is the only negative grade."""
    return [number for number in numbers.values() if number < 0] == [-1]
