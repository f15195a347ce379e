"""`fairtrial prune`."""

import re
import shutil
import time
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.config import layout, params
from fairtrial.pipeline.leftovers import undeclared_outputs
from fairtrial.pipeline.validation import read_project
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.storage.run_records import every_run

DAY = 86400
ENTRY = re.compile(r"[0-9a-f]{32}(-.+)?")  # FAIRTRIAL_STORE may name a folder that holds other things too


def prune(
    days: Annotated[float, typer.Option(min=0, help="Keep whatever was used within so many days.")] = 30,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    outputs: Annotated[
        bool, typer.Option("--outputs", help="Also remove the outputs of cohorts and trials that the params lack.")
    ] = False,
) -> None:
    """Remove old entries from the store. The current outputs' runs and features stay, as do reports and vectors."""
    if outputs:
        _prune_outputs(dry_run)
    runs = [run for path in layout.RUNS.glob("*/*/runs.json") for run in every_run(path.parent)]
    keys = [key for run in runs for key in (run["key"], run["about"].get("sampled_features"))]
    keys += [key for run in runs for key in run["about"].get("encoders", [])]
    current = {*keys, *(digest(key, "weights") for key in keys)}
    root, now = store.root(), time.time()
    entries = [path for path in root.glob("[!.]*/*/") if ENTRY.fullmatch(path.name)]
    old = [path for path in entries if path.name not in current and now - path.stat().st_mtime >= days * DAY]
    # A killed process leaves its draft behind, but a recent one may belong to a running process.
    drafts = [*root.glob(".draft-*"), *root.glob("*/.draft-*")]
    old += [path for path in drafts if now - path.stat().st_mtime >= max(days, 7) * DAY]
    old += [path for path in root.glob("logs/[0-9]*-*-*-*.log") if now - path.stat().st_mtime >= max(days, 7) * DAY]
    freed = sum(map(_size, old))
    for path in [] if dry_run else old:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    kept = len(set(entries) - set(old))
    print(f"{'Would remove' if dry_run else 'Removed'} {len(old):,} entries ({freed / 1e9:.2f} GB); {kept:,} stay.")


def _prune_outputs(dry_run: bool) -> None:
    project = read_project(params.load())
    project.require_no_problems()  # a mistyped trial would count as gone
    for folder in undeclared_outputs(project):
        print(f"{'Would remove' if dry_run else 'Removing'} {folder} ({_size(folder) / 1e9:.2f} GB).")
        if not dry_run:
            shutil.rmtree(folder)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
