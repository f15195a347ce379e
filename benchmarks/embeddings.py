"""From a table and a .npy to a report: the time of `fairtrial new` and of `dvc repro`.

python benchmarks/embeddings.py [CASES [WIDTH]]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def write_inputs(folder: Path, cases: int, width: int) -> None:
    """Correlated features, as real ones are, with two cases for each patient."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(cases, width)) / np.arange(1, width + 1) ** 0.5
    np.save(folder / "features.npy", (factors @ rng.normal(size=(width, width))).astype(np.float32))
    signal = factors @ rng.normal(size=width)
    labels = signal / signal.std() + rng.normal(size=cases) > 1
    patients = np.arange(cases) // 2
    table = {"patient_id": patients, "label": labels.astype(int), "sex": np.where(patients % 2, "F", "M")}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)


def timed(command: str, folder: Path) -> float:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command.split(), cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - started
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{' '.join(command.split()[:2])}: {seconds:.0f} s, and {cpu:.0f} s of CPU", flush=True)
    return seconds


def main(cases: int = 20_000, width: int = 768) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder := Path(scratch), cases, width)
        seconds = timed(
            "fairtrial new trial --table table.csv --label label --group sex --features features.npy", folder
        )
        seconds += timed("dvc repro", folder / "trial")
        assert (folder / "trial/results/classifier/main/report.html").exists()
        print(f"{cases:,} x {width:,} reached a report in {seconds:.0f} s on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
