"""Which class each class was taken for."""

import numpy as np

from fairtrial.evaluation.inputs.predictions import Split
from fairtrial.reporting.html import Html, folded, join, tag
from fairtrial.reporting.judged import Judged

READING = "A row is a true class, and a column is what the model called it. Counts are means over the seeds."


def matrix(test: Split, arm: str) -> np.ndarray:
    """[true class, called class], as the mean count over the seeds."""
    size = len(test.classes)
    pairs = (test.labels.astype(int) * size + run.predictions for run in test.runs[arm].values())
    return np.mean([np.bincount(own, minlength=size**2) for own in pairs], axis=0).reshape(size, size)


def count(mean: float) -> str:
    return f"{mean:,.1f}".removesuffix(".0")


def section(judged: Judged) -> Html:
    test = judged.test_cases(judged.page_conditions[0])
    if not judged.view.classes or test is None:
        return Html()
    arms = [arm for arm in judged.headline_arms if arm in test.runs]
    tables = [_table(list(judged.view.classes), matrix(test, arm)) for arm in arms]
    if len(arms) > 1:
        tables = [folded(arm, table, shown=arm == arms[0]) for arm, table in zip(arms, tables, strict=True)]
    return join(
        [tag("h2", "Confusion matrix"), tag("p", READING, " The shade is the share of the row.", css="scope"), *tables]
    )


def _table(classes: list[str], counts: np.ndarray) -> Html:
    lines = []
    for name, own in zip(classes, counts, strict=True):
        opacities = np.rint(150 * own / max(own.sum(), 1)).astype(int)
        cells = [
            tag("td", count(value), style=f"background:#0072B2{opacity:02x}") if opacity else tag("td", count(value))
            for value, opacity in zip(own, opacities, strict=True)
        ]
        lines.append(tag("tr", tag("th", name, scope="row"), *cells))
    head = tag("thead", tag("tr", tag("th", "True \u2193 Called \u2192"), *(tag("th", name) for name in classes)))
    return tag("div", tag("table", head, tag("tbody", *lines), css="map"), css="scroll", tabindex=0)
