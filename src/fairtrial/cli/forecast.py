"""The tables behind `fairtrial plan`."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from tqdm import tqdm

from fairtrial import devices, layout, store
from fairtrial.cli import rehearsal, workload
from fairtrial.cli.project import Project
from fairtrial.cohorts import official
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.settings import Phantoms
from fairtrial.studies.fairmoe.study import STUDY as FAIRMOE
from fairtrial.studies.fedmme.study import study as fedmme
from fairtrial.studies.skewprune.study import STUDY as SKEWPRUNE
from fairtrial.text.files import Vectors
from fairtrial.training.data import Data
from fairtrial.training.job import count_parameters
from fairtrial.training.runs import list_work

CPU_BATCH = 4  # for large images on a CPU, where a whole batch can take minutes


@dataclass(frozen=True)
class Size:
    cases: int
    train: int
    cohort: Cohort | None = None  # if it is prepared with the current settings


def _size(name: str, settings: Any) -> Size:
    if (layout.COHORTS / name / "card.json").exists():
        cohort = Cohort.read(layout.COHORTS / name)
        if cohort.card["settings"] == settings.model_dump(mode="json"):
            return Size(len(cohort.cases), int((cohort.cases["split"] == "train").sum()), cohort)
    if isinstance(settings, Phantoms):
        total, caps = settings.subjects * settings.cases_per_subject, {}
    else:
        total, caps = official.CASES.get(getattr(settings, "name", settings.reader), 0), settings.max_subjects
    shares = {"train": 1 - settings.split.val - settings.split.test, **settings.split.model_dump()}
    counts = {split: round(min(share * total, caps.get(split, total))) for split, share in shares.items()}
    return Size(sum(counts.values()), counts["train"])


@dataclass
class Rates:
    """Seconds per image and bytes of weights, measured once for each shape of model."""

    measure: bool
    known: dict[str, tuple[float, float]] = field(default_factory=dict)
    other_precision: bool = False

    def of(self, settings: Any, side: int) -> tuple[float, float]:
        if not self.measure:
            return float("nan"), float("nan")
        if (key := f"{workload.shape(settings)} {side}") not in self.known:
            slow = devices.device().type == "cpu" and (settings.size or side) > 128
            batch = CPU_BATCH if slow else settings.train.batch
            trainable = {"objective": "contrastive"} if hasattr(settings, "objective") else {}
            arm = rehearsal.stand_in(settings.model_copy(update=trainable), batch)
            self.other_precision |= arm.train.precision != settings.train.precision
            with store.temporary(), devices.out_of_memory("lower `train.batch`, or pass --no-measure"):
                task = rehearsal.untrained(arm, rehearsal.noise(arm, max(batch, 8), side))
                self.known[key] = rehearsal.step_seconds(task, arm) / batch, 4 * count_parameters(task.model)
        return self.known[key]


def _stored(name: str, trial: Any, cohort: Cohort | None) -> set[tuple[str, str, int]]:
    paths = (layout.VECTORS / trial.cohort).glob("*.safetensors")
    vectors = {path.stem: Vectors.read(path) for path in paths}
    if cohort is None or (name == "fedmme" and not vectors):
        return set()
    study: Any = {"fairmoe": FAIRMOE, "skewprune": SKEWPRUNE, "fedmme": fedmme(vectors)}[name]
    every = list_work(study, trial.train, Data.blind(cohort))
    return {(work.cell.condition, work.cell.arm, work.job.seed) for work in every if work.is_stored()}


def _runs(project: Project, sizes: dict[str, Size], rates: Rates) -> Iterator[dict[str, Any]]:
    for (study, name), (trial, cells) in tqdm(project.trials.items(), "planning", unit="trial", leave=False, delay=2):
        size, train = sizes[trial.cohort], trial.train
        stored = _stored(study, trial, size.cohort)
        for seed in train.seeds:
            done: set[str] = set()
            # Stored runs come first, as the work that they share with the others is done too.
            for cell in sorted(cells, key=lambda cell: (cell.condition, cell.arm, seed) not in stored):
                is_stored, seconds, disk = (cell.condition, cell.arm, seed) in stored, 0.0, 0.0
                kept = cell.arm in train.keep and (train.keep_all_seeds or seed == train.seeds[0])
                for settings in cell.candidates.values():
                    for piece in workload.pieces(settings, size.train, size.cases - size.train):
                        if piece.key not in done and not is_stored:
                            rate, weights = rates.of(settings, project.cohorts[trial.cohort].size)
                            seconds += rate * piece.images
                            disk += weights * (piece.models + 3 * kept)  # in the store, the outputs and DVC's cache
                        done.add(piece.key)
                names = {"trial": f"{study}.{name}", "condition": cell.condition, "arm": cell.arm}
                yield names | {"runs": 1, "stored": is_stored, "hours": seconds / 3600, "GB": disk / 1e9}


def forecast(project: Project, *, measure: bool, each_arm: bool) -> str:
    sizes = {name: _size(name, settings) for name, settings in project.cohorts.items()}
    rates = Rates(measure)
    runs = pd.DataFrame(_runs(project, sizes, rates))
    numbers = ["runs", "stored", *(["hours", "GB"] if measure else [])]
    table = runs.groupby(["trial", "condition", "arm"] if each_arm else "trial", sort=False)[numbers].sum()

    absent = [file for name in project.downloads for file in project.to_download(name)]
    disk = {
        "downloads": sum(file.gigabytes or 0 for file in absent),
        "cohorts and DVC's copy of them": sum(
            2 * 3e-9 * size.cases * project.cohorts[name].size ** 2 for name, size in sizes.items() if not size.cohort
        ),
        **({"weights": runs["GB"].sum()} if measure else {}),
    }
    lines = [table.reset_index().to_string(index=False, float_format="{:,.2f}".format), ""]
    lines.append(f"{len(runs):,} runs, of which {runs['stored'].sum():,} are stored.")
    if measure:
        lines.append(f"Training: about {runs['hours'].sum():,.2f} hours on {devices.describe()}, from steps on noise.")
    if rates.other_precision:
        lines.append("That is with `train.precision: float32`. The params' bfloat16 is far slower on many CPUs.")
    parts = ", ".join(f"{name} {size:,.1f}" for name, size in disk.items())
    free = shutil.disk_usage(".").free / 1e9
    lines.append(f"Disk: about {sum(disk.values()):,.1f} GB more ({parts}); {free:,.0f} GB is free.")
    if unwritten := [name for name in project.text if not (sizes[name].cohort and (layout.REPORTS / name).exists())]:
        count = sum(sizes[name].cases * len(project.text[name].reporters) for name in unwritten)
        lines.append(f"Not in the time: up to {count:,} reports.")
    if guessed := [name for name, size in sizes.items() if not size.cohort]:
        lines.append(
            f"Not prepared yet, so sized as published and counted as not stored: {', '.join(guessed)}. "
            "Own data count as empty until `dvc repro prepare`."
        )
    return "\n".join(lines)
