"""Execute a trial's notebook, and render it as one HTML page."""

import json

from fairtrial import layout, stage
from fairtrial.reporting.notebook import render
from fairtrial.reporting.trial import Trial


def main(study: str, trial: str) -> None:
    title, folder = f"{layout.STUDIES[study]}: {trial}", layout.RESULTS / study / trial
    render(layout.NOTEBOOKS / f"{study}.ipynb", {"name": trial}, title, folder)
    (folder / "caveats.json").write_text(json.dumps(Trial(study, trial).caveats(), indent=2) + "\n")


if __name__ == "__main__":
    stage.run(main)
