"""The tables behind `fairtrial plan`."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts import archives
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import READERS
from fairtrial.cohorts.readers import official
from fairtrial.cohorts.settings import ClassFolders, Manifest, Phantoms
from fairtrial.config import layout
from fairtrial.pipeline.sections import TrialSettings
from fairtrial.pipeline.validation import Project
from fairtrial.project import disk, step_costs
from fairtrial.project.previews import prepared
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.studies import registry
from fairtrial.training import devices
from fairtrial.training.job import count_parameters
from fairtrial.training.settings import Arm, Shortcut
from fairtrial.training.threads import threads
from fairtrial.training.workload import CostPart, Sizes
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.rows import Rows, features_of
from fairtrial.trials.runs import list_runs
from fairtrial.trials.shortcut import with_shortcut
from fairtrial.trials.trial import Trial, study_of
from fairtrial.trials.workers.local import worker_environments

SMALLEST_BATCH = 4
USUAL_WIDTH = 768  # of given features whose file is not here
CPU_PIXELS = 2**16  # in a timed batch. A CPU gains little from more, and a whole batch can take minutes


@dataclass(frozen=True)
class CohortSize:
    cases: int
    train: int
    cohort: Cohort | None = None  # if it is prepared with the current settings
    widths: dict[str, int] = field(default_factory=dict)  # of its given features
    _kept: dict[str, float] = field(default_factory=dict)

    def share_kept(self, shortcut: Shortcut | None) -> float:
        """Of the training cases. Only a prepared cohort can tell what a shortcut leaves."""
        if shortcut is None or self.cohort is None:
            return 1
        if (key := repr(shortcut)) not in self._kept:
            self._kept[key] = len(with_shortcut(self.cohort, Rows.stated(self.cohort), shortcut).train) / self.train
        return self._kept[key]


def _size(name: str, settings: Any, folders: dict[str, Path]) -> CohortSize:
    if cohort := prepared(name, settings):
        widths = {name: vectors.shape[1] for name, vectors in cohort.features.items()}
        return CohortSize(len(cohort.cases), len(Rows.stated(cohort).train), cohort, widths)
    widths = dict.fromkeys(settings.feature_names(), USUAL_WIDTH)
    if isinstance(settings, Phantoms):
        total, caps = settings.subjects * settings.cases_per_subject, {}
    elif (
        isinstance(settings, Manifest | ClassFolders) and (folder := folders.get(settings.dataset)) and folder.is_dir()
    ):
        with archives.opened(Folder(folder)) as opened:
            source = READERS[settings.reader](opened, settings)
        total, caps = int((source.cases["file"] != "").sum()), settings.max_subjects
        widths = {name: file.width for name, file in source.features.items()}
    else:
        total, caps = official.CASES.get(getattr(settings, "name", settings.reader), 0), settings.max_subjects
        if settings.official_split and (tested := official.EXTRA_TEST_CASES.get(settings.reader)):
            val = round(settings.split.val * total)
            counts = {"train": total - val, "val": val, "test": tested}
            return _capped(counts, caps)
    if pilot := getattr(settings, "pilot", None):
        total = round(total * (1 - pilot.share))
    shares = {"train": 1 - settings.split.val - settings.split.test, **settings.split.model_dump()}
    return replace(_capped({split: round(share * total) for split, share in shares.items()}, caps), widths=widths)


def _capped(counts: dict[str, int], caps: dict[Any, int]) -> CohortSize:
    counts = {split: min(count, caps.get(split, count)) for split, count in counts.items()}
    return CohortSize(sum(counts.values()), counts["train"])


def _sizes(project: Project) -> dict[str, CohortSize]:
    return {name: _size(name, settings, project.sections.folders) for name, settings in project.cohorts.items()}


def step_shape(settings: Arm) -> str:
    """Equal for arms whose training step takes about the same time."""
    return digest(
        study_of(type(settings)).step_shape(settings), settings.image_size, settings.train.precision, settings.threads
    )


@dataclass
class Rates:
    """Seconds per image and bytes of weights, measured once for each shape of model."""

    measure: bool
    known: dict[str, tuple[float, float]] = field(default_factory=dict)
    other_precision: bool = False
    footprints: dict[str, step_costs.Footprint] = field(default_factory=dict)
    tflops: float | None = None  # count operations at this assumed speed, in place of timing them

    def memory(self, settings: Arm, side: int, images: int | None = None) -> float:
        """Bytes, with the activations of so many images; by default those of a training batch."""
        self.of(settings, side)
        found = self.footprints.get(f"{step_shape(settings)} {side}")
        return found.at(images or settings.train.batch_size) if found else float("nan")

    def of(self, settings: Arm, side: int) -> tuple[float, float]:
        if not self.measure or study_of(type(settings)).untrained is None:
            return float("nan"), float("nan")
        if (key := f"{step_shape(settings)} {side}") not in self.known:
            batch = SMALLEST_BATCH if self.tflops else _timed_batch(settings, side)
            arm = step_costs.stand_in(settings, batch)
            self.other_precision |= arm.train.precision != settings.train.precision
            with (
                store.temporary(),
                devices.out_of_memory("lower `train.batch_size`, or pass --no-measure"),
                threads(arm.threads),
            ):
                task = step_costs.untrained(arm, step_costs.noise(arm, max(batch, 8), side))
                self.footprints[key] = step_costs.footprint(task, arm)
                if self.tflops:
                    seconds = step_costs.step_operations(task, arm) / (self.tflops * 1e12)
                else:
                    seconds = step_costs.step_seconds(task, arm)
                self.known[key] = seconds / batch, 4 * count_parameters(task.model)
        return self.known[key]


def _timed_batch(settings: Arm, side: int) -> int:
    """Behind a frozen trunk, a step's cost is that of its weights and hardly grows with the batch."""
    behind_trunk = getattr(getattr(settings, "backbone", None), "frozen_trunk", False)
    if devices.device().type != "cpu" or features_of(settings) or behind_trunk:
        return settings.train.batch_size
    return min(settings.train.batch_size, max(SMALLEST_BATCH, CPU_PIXELS // (settings.image_size or side) ** 2))


def _stored(study: str, trial: TrialSettings, sizes: dict[str, CohortSize]) -> set[tuple[str, str, int, int | None]]:
    """None is found while the cohort is not prepared with the current settings."""
    if sizes[trial.cohort].cohort is None:
        return set()
    read = Trial.read(study, registry.arm_class(study), trial.train, trial.cohort)
    external = [ExternalCohort(name, read.cohort) for name in trial.external]  # they only decide which weights are kept
    runs = list_runs(replace(read, external=external))
    return {(run.planned.condition, run.planned.arm, run.seed, run.fold) for run in runs if run.is_stored()}


def _run_sizes(trial: TrialSettings, arm: Arm, fold: int | None, sizes: dict[str, CohortSize]) -> Sizes:
    size, train = sizes[trial.cohort], trial.train
    trained = size.train
    if train.folds:
        tested_share = 0 if fold is None else 1 / train.folds
        trained = round(size.cases * (1 - tested_share) * (1 - train.val_share))
    scored = size.cases - trained + sum(sizes[other].cases for other in trial.external)
    return Sizes(round(trained * size.share_kept(arm.shortcut)), scored)


@dataclass
class Cost:
    seconds: float = 0
    disk: float = 0  # bytes
    memory: float = 0


def _runs(project: Project, sizes: dict[str, CohortSize], rates: Rates) -> Iterator[dict[str, Any]]:
    """A row for each run. Work that runs share is counted for the first of them."""
    counted: set[tuple[Any, ...]] = set()
    for (study, name), (trial, arms) in tqdm(
        project.trials.items(), "planning", unit="trial", leave=False, disable=None
    ):
        train, image_size = trial.train, project.cohorts[trial.cohort].image_size
        stored, workload = _stored(study, trial, sizes), registry.load(study).workload
        for seed, fold in product(train.seeds, [*range(train.folds or 0), None]):
            is_stored = {one.id: (*one.id, seed, fold) in stored for one in arms}
            # Stored runs come first, as the work that they share with the others is done too.
            for planned in sorted(arms, key=lambda one: not is_stored[one.id]):
                saved = fold is None and train.saves(planned.arm, seed)
                if train.folds and fold is None and not saved:
                    continue
                cost = Cost()
                copies = 3 if saved else int(bool(trial.external))  # in the store, the outputs and DVC's cache
                for arm in planned.candidates.values():
                    side = sizes[trial.cohort].widths.get(features_of(arm) or "", image_size)
                    for part in [] if arm.script else workload(arm, _run_sizes(trial, arm, fold, sizes)):
                        shared_by = (trial.cohort,) if part.once else (study, name, seed, fold, repr(arm.shortcut))
                        if (part.key, *shared_by) not in counted and not is_stored[planned.id]:
                            _add(cost, part, part.timed_as or arm, side, copies, rates)
                        counted.add((part.key, *shared_by))
                names = {"trial": f"{study}.{name}", "condition": planned.condition, "arm": planned.arm}
                costs = {"hours": cost.seconds / 3600, "GB": cost.disk / 1e9, "memory GB": cost.memory / 1e9}
                yield names | {"runs": 1, "stored": is_stored[planned.id]} | costs


def _add(cost: Cost, part: CostPart, arm: Arm, side: int, copies: int, rates: Rates) -> None:
    seconds_per_image, weights = rates.of(arm, side)
    cost.seconds += seconds_per_image * part.images
    cost.memory = max(rates.memory(arm, side, part.at_once), cost.memory)
    cost.disk += 0 if part.once else weights * (part.models + copies)


def forecast(project: Project, *, measure: bool, each_arm: bool, tflops: float | None = None) -> str:
    sizes = _sizes(project)
    rates = Rates(measure, tflops=tflops)
    runs = pd.DataFrame(_runs(project, sizes, rates))
    numbers = ["runs", "stored", *(["hours", "GB"] if measure else [])]
    grouped = runs.groupby(["trial", "condition", "arm"] if each_arm else "trial", sort=False)
    table = grouped[numbers].sum(min_count=1)
    if measure:
        table["memory GB"] = grouped["memory GB"].max()

    absent = [file for name in project.downloads for file in project.to_download(name)]
    unprepared = [name for name, size in sizes.items() if not size.cohort]
    pretrained, unsized = disk.pretrained_weights(project) if measure else (0, [])
    gigabytes = {
        "downloads": sum(file.gigabytes or 0 for file in absent),
        "zips while they are unpacked": disk.unpacked_zips(project, unprepared) / 1e9,
        "cohorts and DVC's copy of them": sum(2e-9 * _cohort_bytes(project, name, sizes[name]) for name in unprepared),
        **({"pretrained weights": pretrained / 1e9, "trained weights": runs["GB"].sum()} if measure else {}),
    }
    lines = [table.reset_index().to_string(index=False, float_format="{:,.2f}".format), ""]
    lines.append(f"{len(runs):,} runs, of which {runs['stored'].sum():,} are stored.")
    if measure:
        timed = f"on {devices.describe()}, from steps on noise"
        how = f"at an assumed {tflops:g} TFLOP/s, from counted operations" if tflops else timed
        lines.append(f"Training: about {runs['hours'].sum():,.2f} hours {how}.")
        if not tflops and (workers := _workers(project)) > 1:
            lines.append(f"That is one run at a time. Here {workers} go side by side, and each takes its own memory.")
    if rates.other_precision and not tflops:
        lines.append("That is with `train.precision: float32`. This CPU only emulates the params' bfloat16.")
    parts = ", ".join(f"{name} {size:,.1f}" for name, size in gigabytes.items())
    free = shutil.disk_usage(".").free / 1e9
    lines.append(f"Disk: about {sum(gigabytes.values()):,.1f} GB more ({parts}); {free:,.0f} GB is free.")
    if unsized:
        lines.append(f"Not in that figure, as the hub did not tell their size: {', '.join(unsized)}.")
    if scripts := _script_arms(project):
        lines.append(f"Arms with a `script` are not counted in the time, memory or disk: {', '.join(scripts)}.")
    if unwritten := [
        name for name in project.text if not (sizes[name].cohort and any((layout.REPORTS / name).glob("*")))
    ]:
        count = sum(sizes[name].cases * len(project.text[name].reporters) for name in unwritten)
        lines.append(f"Not in the time: up to {count:,} reports.")
    if unprepared:
        lines.append(
            f"Not prepared yet, so sized as listed or published, and counted as not stored: {', '.join(unprepared)}."
        )
    return "\n".join(lines)


def _cohort_bytes(project: Project, name: str, size: CohortSize) -> int:
    return size.cases * (4 * sum(size.widths.values()) or 3 * project.cohorts[name].image_size ** 2)


def _script_arms(project: Project) -> list[str]:
    planned = [one for _, arms in project.trials.values() for one in arms]
    return list(dict.fromkeys(one.arm for one in planned if any(arm.script for arm in one.candidates.values())))


def training_seconds(project: Project) -> float:
    sizes = _sizes(project)
    return 3600 * sum(run["hours"] for run in _runs(project, sizes, Rates(measure=True))) / _workers(project)


def _workers(project: Project) -> int:
    most = max(arm.threads for trial in project.trials for _, arm in project.arms(*trial))
    return max(1, len(worker_environments(most)))
