"""Execute a trial's notebook, render it as one HTML page, and export its tables, figures and curves."""

from fairtrial.config import layout, stage
from fairtrial.reporting.caveats import write_caveats
from fairtrial.reporting.notebook import render
from fairtrial.reporting.paper import write_paper
from fairtrial.reporting.plots import write_plots
from fairtrial.reporting.trial import FinishedTrial


def main(study: str, name: str) -> None:
    trial, folder = FinishedTrial(study, name), layout.RESULTS / study / name
    page = render(layout.NOTEBOOKS / f"{study}.ipynb", {"name": name}, f"{trial.title}: {name}", folder)
    write_paper(trial, page, folder / "paper")
    write_plots(trial, folder)
    write_caveats(trial.caveats(), folder)


if __name__ == "__main__":
    stage.run(main)
