"""Execute a trial's notebook, render it as one HTML page, and export its tables, figures and curves."""

import json

from fairtrial import layout, stage
from fairtrial.reporting.notebook import render
from fairtrial.reporting.paper import write_paper
from fairtrial.reporting.plots import write_plots
from fairtrial.reporting.trial import Trial


def main(study: str, name: str) -> None:
    title, folder = f"{layout.STUDIES[study]}: {name}", layout.RESULTS / study / name
    page = render(layout.NOTEBOOKS / f"{study}.ipynb", {"name": name}, title, folder)
    trial = Trial(study, name)
    write_paper(trial, page, folder / "paper")
    write_plots(trial, folder)
    (folder / "caveats.json").write_text(json.dumps(trial.caveats(), indent=2) + "\n")


if __name__ == "__main__":
    stage.run(main)
