"""The flow diagram: which cases were left out and why, and where the others went. Sizes are in inches."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fairtrial.reporting import words
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper.figures import WIDTH, Plate, wrapped
from fairtrial.reporting.population import Headcount
from fairtrial.reporting.units import PLURALS

NAMED_LABELS = 5  # the table of the cohort has any others
_LINE, _PADDING, _ARROW = 0.145, 0.16, 0.3
_CHARACTERS = 15  # in an inch


def flow_plot(judged: Judged) -> Plate:
    population, items = judged.population, PLURALS[judged.item]
    figure = Figure()
    sheet, middle = _Sheet(figure.add_axes((0, 0, 1, 1))), WIDTH / 2
    if population.left_out:
        sheet.row([f"{population.offered:,} {items} were considered"], 3)
        top, reasons = sheet.depth, [f"{count:,} {why}" for count, why in population.left_out]
        sheet.depth += _ARROW / 2
        total = sum(count for count, _ in population.left_out)
        bottom = sheet.box(
            "\n".join([f"{total:,} were left out:", *reasons]), middle + 0.4, middle - 0.45, align="left"
        )
        sheet.arrow((middle, (sheet.depth + bottom) / 2), (middle + 0.4, (sheet.depth + bottom) / 2))
        sheet.depth = bottom + _ARROW / 2
        sheet.arrow((middle, top), (middle, sheet.depth))
    kept, remaining = population.kept, population.offered - sum(count for count, _ in population.left_out)
    if judged.counted_by and remaining != kept.cases:
        sheet.row([f"Analysed\n{remaining:,} {items},\n{judged.tested(kept.cases, kept.subjects)}"], 3)
    else:
        sheet.row([_described("Analysed", kept, judged)], 3)
    if population.splits:
        top = sheet.depth
        sheet.depth += _ARROW + 0.1
        start = sheet.depth
        boxes = [_described(f"{name} set", count, judged) for name, count in population.splits.items()]
        for centre in sheet.row(boxes, 2):
            sheet.arrow((middle + (centre - middle) / 3, top), (centre, start))
    for start in range(0, len(population.external), 3):
        sheet.depth += _ARROW
        cohorts = list(population.external.items())[start : start + 3]
        sheet.row(
            [_described(f"External test set: {name}", count, judged) for name, count in cohorts],
            2 if cohorts[2:] else 3,
        )
    figure.set_size_inches(WIDTH, sheet.depth + 0.05)
    sheet.axes.set(xlim=(0, WIDTH), ylim=(sheet.depth + 0.05, 0))
    return Plate(figure, " ".join([f"The flow of {items} through the study.", *population.notes]))


def _described(title: str, count: Headcount, judged: Judged) -> str:
    labels = [f"{name}: {cases:,}" for name, cases in count.labels.items()]
    size = words.images_of(count.cases, count.subjects, count.unit, judged.item)
    return "\n".join([title, size, *(labels if len(labels) <= NAMED_LABELS else [])])


class _Sheet:
    """Draws from the top down."""

    def __init__(self, axes: Axes) -> None:
        self.axes, self.depth = axes, 0.05
        axes.set_axis_off()

    def row(self, texts: list[str], width: float) -> list[float]:
        """Boxes side by side. Returns their centres."""
        centres = [WIDTH / 2 + (place - (len(texts) - 1) / 2) * (width + 0.2) for place in range(len(texts))]
        self.depth = max(self.box(text, centre - width / 2, width) for text, centre in zip(texts, centres, strict=True))
        return centres

    def box(self, text: str, left: float, width: float, align: str = "center") -> float:
        """Returns the depth of its lower edge."""
        text = "\n".join(wrapped(line, int(_CHARACTERS * width)) for line in text.splitlines())
        height = _LINE * len(text.splitlines()) + _PADDING
        self.axes.add_patch(Rectangle((left, self.depth), width, height, fill=False, linewidth=0.8))
        x = left + (width / 2 if align == "center" else 0.08)
        self.axes.text(x, self.depth + height / 2, text, ha=align, va="center", linespacing=1.3)
        return self.depth + height

    def arrow(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        style = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
        self.axes.annotate("", end, start, arrowprops=style)
