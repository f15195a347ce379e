"""Print every trial's `metrics.json` of a finished project as one file, such as those in `docs/results/`."""

import json

from fairtrial.config import layout

if __name__ == "__main__":
    summary = json.loads((layout.SUMMARY / "metrics.json").read_bytes())
    trials = [f"{study}/{name}" for study, own in summary["outcomes"].items() for name in own]
    metrics = {trial: json.loads((layout.RESULTS / trial / "metrics.json").read_bytes()) for trial in trials}
    print(json.dumps({"profile": summary["profile"], "trials": metrics}, indent=1))
