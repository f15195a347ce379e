"""Execute a trial's notebook, render it as one HTML page, and export its tables, figures and curves."""

from fairtrial.config import layout
from fairtrial.reporting.caveats import write_caveats
from fairtrial.reporting.html import page
from fairtrial.reporting.notebook import execute
from fairtrial.reporting.paper.export import write_paper
from fairtrial.reporting.paper.model_card import model_cards
from fairtrial.reporting.plots import write_plots


def main(study: str, name: str) -> None:
    report, folder = execute(layout.NOTEBOOKS / f"{study}.ipynb", name=name), layout.RESULTS / study / name
    trial = report.variables["trial"]  # with all that the notebook has read and computed
    (folder / "report.ipynb").write_text(report.notebook, encoding="utf-8")
    (folder / "report.html").write_text(page(trial.title, report.body), encoding="utf-8")
    write_paper(trial, report.body.figures, folder / "paper", model_cards(trial))
    write_plots(trial, folder)
    write_caveats(trial.caveats, folder)
