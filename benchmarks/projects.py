"""Whole projects, for benchmarks that time or compare `dvc repro`."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def call(checkout: Path, folder: Path, *command: object, **variables: str) -> float:
    """Run a command with the package of `checkout`, and return its seconds. Its log lies beside `folder`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("FAIRTRIAL", "OMP_"))}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {"PYTHONPATH": str(checkout / "src"), "DVC_NO_ANALYTICS": "1", **variables}
    folder.mkdir(exist_ok=True)
    started, log = time.perf_counter(), folder.with_suffix(".log")
    with log.open("a") as file:
        if subprocess.run(list(map(str, command)), cwd=folder, env=environment, stdout=file, stderr=file).returncode:
            sys.exit(log.read_text()[-3000:])
    return time.perf_counter() - started


def demo(checkout: Path, folder: Path, *targets: str, **variables: str) -> float:
    """Run the demo in a new project."""
    call(checkout, folder, "fairtrial", "init", ".")
    return call(checkout, folder, "dvc", "repro", *targets, **variables)
