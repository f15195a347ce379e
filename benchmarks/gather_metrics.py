"""Print a finished project's outcomes as one file, such as those in `docs/results/`."""

import json
import subprocess

from fairtrial.config import layout

if __name__ == "__main__":
    summary = json.loads((layout.SUMMARY / "metrics.json").read_bytes())
    trials = [f"{study}/{name}" for study, own in summary["outcomes"].items() for name in own]
    metrics = {trial: json.loads((layout.RESULTS / trial / "metrics.json").read_bytes()) for trial in trials}
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    found = {"profile": summary["profile"], "commit": commit, "claims": summary["claims"], "trials": metrics}
    print(json.dumps(found | {"protocol": summary["protocol"]}, indent=1))
