"""Does the demo give the same bytes when idle, beside busy processes, with one worker, and on one core?"""

import hashlib
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from projects import ROOT, demo

COMPARED = ("data/reports/*/*", "data/vectors/*/*", "data/features/*/*/*/*", "data/runs/*/*/predictions.parquet")
COMPARED += ("data/models/*/*/*", "results/*/*/*.csv", "results/*/*/metrics.json")


def hashes(folder: Path, **variables: str) -> dict[Path, str]:
    seconds = demo(ROOT, folder, **variables)
    files = [file for pattern in COMPARED for file in folder.glob(pattern)]
    print(f"{folder.name}: {seconds:.0f} s, {len(files)} files", flush=True)
    return {file.relative_to(folder): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        idle = hashes(Path(scratch, "idle"))
        others = {"one worker": hashes(Path(scratch, "one worker"), FAIRTRIAL_WORKERS="1")}
        with ExitStack() as busy:
            for _ in range(2):
                busy.callback(busy.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            others["busy"] = hashes(Path(scratch, "busy"))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        others["one core"] = hashes(Path(scratch, "one core"))
    differing = {
        name: [str(file) for file in idle | own if idle.get(file) != own.get(file)] for name, own in others.items()
    }
    for name, files in differing.items():
        print(f"{name}: {', '.join(files) or 'no file'} differs")
    sys.exit(any(differing.values()))


if __name__ == "__main__":
    main()
