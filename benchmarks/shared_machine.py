"""Training with the default threads, against fixed ones, on an idle machine and beside four busy processes."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from timing import in_fresh_process

# The smaller the model, the more often its threads wait for each other.
MODELS = {
    "the demo's ResNet-18, quarter width, 32 px": {
        "image_size": 32,
        "backbone": {"width": 0.25},
        "train": {"epochs": 12, "batch_size": 16},
    },
    "ResNet-18, 64 px": {"image_size": 64, "train": {"epochs": 2, "batch_size": 32}},
}


def train(cohort: Path, settings: dict, repeats: int, threads: int) -> tuple[float, float]:
    """Median seconds with the default, and with so many threads throughout. They take turns."""
    import torch

    from fairtrial.cohorts.cohort import Cohort
    from fairtrial.storage import store
    from fairtrial.studies.fedmme.study import STUDY
    from fairtrial.training.data import Data
    from fairtrial.training.settings import Train
    from fairtrial.trials.runs import list_runs

    most, times = torch.get_num_threads(), {"": [], str(threads): []}
    trial = Train(seeds=[0], settings=settings, arms={"pooled": {"method": "pooled"}})
    for fixed in [*times] * repeats:
        os.environ["OMP_NUM_THREADS"] = fixed
        torch.set_num_threads(int(fixed or most))
        with store.temporary():
            [run] = list_runs(STUDY, trial, Data.blind(Cohort.read(cohort)))
            started = time.perf_counter()
            run.result()
            times[fixed].append(time.perf_counter() - started)
    default, other = (statistics.median(own) for own in times.values())
    return default, other


def main() -> None:
    import torch

    from fairtrial.cohorts.phantoms import generate
    from fairtrial.cohorts.settings import Phantoms
    from fairtrial.storage import store

    if os.environ.get("OMP_NUM_THREADS"):
        sys.exit("Unset OMP_NUM_THREADS: this measures the default.")
    with store.temporary() as scratch, ExitStack() as busy:
        generate(Phantoms(subjects=100, image_size=64), cohort := scratch / "cohort")
        for name, settings in MODELS.items():
            default, fixed = in_fresh_process(train, cohort, settings, 5, torch.get_num_threads())
            print(
                f"idle, {name}: {default:.1f} s, against {fixed:.1f} on all cores, {default / fixed:.2f}x", flush=True
            )
        for _ in range(4):
            busy.callback(busy.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        for name, settings in MODELS.items():
            default, fixed = in_fresh_process(train, cohort, settings, 3, 1)
            print(
                f"busy, {name}: {default:.1f} s, against {fixed:.1f} on one thread, {default / fixed:.2f}x", flush=True
            )


if __name__ == "__main__":
    main()
