"""What the params no longer declare: results, which are moved aside at once, and costly outputs, which stay."""

import os
import shutil
import subprocess
from collections.abc import Collection
from itertools import count
from pathlib import Path

from fairtrial.config import layout
from fairtrial.pipeline.protocol import record
from fairtrial.pipeline.validation import Project
from fairtrial.studies import registry

Trials = Collection[tuple[str, str]]  # (study, trial)
# What stages write in each place. A folder that holds anything else is the user's, as `data/reports/2024` may be.
OUR_FILES = {
    layout.RUNS: ("*.parquet", "*.json"),
    layout.MODELS: ("*.seed*.safetensors",),
    layout.FEATURES: ("values.npy", "images.json"),
    layout.COHORTS: ("images.npy", "thumbnails.npy", "cases.parquet", "card.json"),
    layout.REPORTS: ("*.parquet",),
    layout.VECTORS: ("*.safetensors",),
}


def retire_results(current: Trials) -> Path | None:
    """Move every other trial's verdicts, and the summary that shows them, into a new folder, which is returned."""
    old = [folder for folder in _trial_folders(layout.RESULTS, current) if (folder / "metrics.json").exists()]
    if not old:
        return None
    record.note_results()
    if layout.SUMMARY.exists():
        old.append(layout.SUMMARY)
    target = next(folder for number in count(1) if not (folder := layout.RETIRED / str(number)).exists())
    for folder in old:
        (target / folder).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, target / folder)
    if os.environ.get("DVC_EXP_BASELINE_REV"):  # an experiment's commit holds what is staged, and DVC stages no removal
        subprocess.run(
            ["git", "rm", "-r", "--cached", "--force", "--quiet", "--ignore-unmatch", "--", *old], check=True
        )
    return target


def drop_external_records(current: Collection[str]) -> None:
    """Trials depend on the whole folder, so it must hold what a fresh clone's would."""
    for file in layout.EXTERNAL.glob("*.json"):
        if file.stem not in current and file.read_bytes().startswith(b'{"digest": '):
            file.unlink()


def undeclared_outputs(project: Project) -> list[Path]:
    """Retired results, and the outputs of cohorts and trials that the params no longer have. Never raw data."""
    found = [
        one
        for parent in (layout.RUNS, layout.MODELS, layout.FEATURES)
        for one in _trial_folders(parent, project.trials)
    ]
    with_text = {*project.text, *project.cohorts_without_text()}
    for parent, names in (
        (layout.COHORTS, project.cohorts),
        (layout.REPORTS, with_text),
        (layout.VECTORS, with_text),
    ):
        found += [folder for folder in parent.glob("*/") if folder.name not in names]
    retired = [folder for folder in layout.RETIRED.glob("*/") if (folder / layout.RESULTS).is_dir()]
    return sorted([*retired, *filter(_holds_only_ours, found)])


def _holds_only_ours(folder: Path) -> bool:
    patterns = next(own for parent, own in OUR_FILES.items() if folder.is_relative_to(parent))
    return all(any(map(file.match, patterns)) for file in folder.rglob("[!.]*") if file.is_file())


def _trial_folders(parent: Path, current: Trials) -> list[Path]:
    folders = [folder for study in registry.STUDIES for folder in sorted((parent / study).glob("*/"))]
    return [folder for folder in folders if (folder.parent.name, folder.name) not in current]
