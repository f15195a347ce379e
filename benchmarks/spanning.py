"""How often a claim that spans trials is wrong, and how often it is decided: `python benchmarks/spanning.py`.

Each study draws its parts' rows, with t intervals. It simulates no predictions, so it checks the pooling alone.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy import stats

from fairtrial.evaluation.verdicts.outcomes import HOLDS, RULED_OUT
from fairtrial.evaluation.verdicts.spanning import PooledPart, pool

STUDIES, MARGIN = 5000, 0.02


class Design(NamedTuple):
    errors: tuple[float, ...]  # each part's standard error
    freedom: int = 200
    data_sets: str = "abcdefgh"  # each part's
    correlation: float = 0  # of the parts of one data set
    bias: float = 0  # of every estimate, in the direction of the wrong outcome. Each row allows for so much
    spread: float = 0  # of the data sets' true gains around their mean


DESIGNS = {
    "3 data sets": Design((0.01,) * 3),
    "8 data sets": Design((0.01,) * 8),
    "4 unequal ones, with unequal gains": Design((0.003, 0.005, 0.01, 0.03), spread=0.03),
    "3, with two seeds each": Design((0.01,) * 3, freedom=1),
    "3, with five seeds each": Design((0.01,) * 3, freedom=4),
    "3 trials on one and 1 on another": Design((0.01,) * 4, data_sets="aaab", correlation=0.95),
    "4, all biased": Design((0.01,) * 4, bias=0.005),
    "2, far wider than the margin": Design((0.09, 0.09)),
}
# What a claim expects, the true mean gain, the outcome that is then wrong, and the direction in which it lies.
BORDERS = [
    ("better", 0, HOLDS, 1),
    ("better", MARGIN, RULED_OUT, -1),
    ("no_worse", -MARGIN, HOLDS, 1),
    ("no_worse", -MARGIN, RULED_OUT, -1),
    ("equivalent", MARGIN, HOLDS, -1),
    ("equivalent", MARGIN, RULED_OUT, 1),
]


def studies(design: Design, expect: str, gain: float, side: int, count: int) -> Iterator[list[PooledPart]]:
    rng, errors = np.random.default_rng(0), np.array(design.errors)
    _, places = np.unique(list(design.data_sets[: len(errors)]), return_inverse=True)
    truth = gain + design.spread * np.linspace(-1, 1, places.max() + 1)[places]
    one_sided, two_sided = stats.t.ppf([0.95, 0.975], design.freedom)
    for _ in range(count):
        shared, own = rng.normal(size=(2, len(errors)))
        noise = design.correlation**0.5 * shared[places] + (1 - design.correlation) ** 0.5 * own
        estimated = errors * np.sqrt(rng.chisquare(design.freedom, len(errors)) / design.freedom)
        parts = []
        for name, value, error in zip(
            design.data_sets, truth + side * design.bias + errors * noise, estimated, strict=False
        ):
            least, most = value - design.bias, value + design.bias
            row = SimpleNamespace(expect=expect, margin=MARGIN, level=0.05, about="", bars="", reason="", gain=value)
            row.gain_least, row.gain_low, row.shown_over = least, least - two_sided * error, least - one_sided * error
            row.gain_most, row.gain_high, row.shown_under = most, most + two_sided * error, most + one_sided * error
            parts.append(PooledPart(name, name, row))
        yield parts


def wrong_rates(design: Design, count: int = STUDIES) -> list[float]:
    return [
        float(np.mean([pool(parts).outcome == wrong for parts in studies(design, expect, gain, side, count)]))
        for expect, gain, wrong, side in BORDERS
    ]


def power(design: Design, gain: float = 0.025, count: int = STUDIES) -> tuple[float, float]:
    """How often `better` holds when pooled, and how often every part holds alone."""
    found = [
        (pool(parts).outcome == HOLDS, all(pool([part]).outcome == HOLDS for part in parts))
        for parts in studies(design, "better", gain, 0, count)
    ]
    pooled, alone = np.mean(found, axis=0)
    return pooled, alone


if __name__ == "__main__":
    print("| Parts | Most often wrong | A gain of 0.025 holds: pooled | In every part alone |\n|---|---|---|---|")
    for title, design in DESIGNS.items():
        pooled, alone = power(design)
        print(f"| {title} | {max(wrong_rates(design)):.1%} | {pooled:.0%} | {alone:.0%} |", flush=True)
