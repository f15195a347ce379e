"""Validate the whole params file. This runs before every stage, so it imports no numerical library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from fairtrial import layout
from fairtrial.cohorts.settings import CohortSettings, Download, Downloads, Phantoms, Prepared
from fairtrial.errors import UserError
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.settings import Name, Settings, parse, suggest
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.text.settings import Text
from fairtrial.training.plan import Cell, plan
from fairtrial.training.settings import Arm, Train

KINDS: dict[str, type[Arm]] = {"fairmoe": FairMoe, "skewprune": SkewPrune, "fedmme": FedMme}


class Trial(Settings):
    cohort: Name
    train: Train
    judge: JudgeSettings
    # A paper's own figures on this data set, shown beside ours: condition -> arm -> "metric [attribute]" -> value.
    published: dict[str, dict[str, dict[str, float]]] = Field(default={})


class Sections(Settings):
    """Each entry is validated on its own, so that one mistake hides no other."""

    profile: str
    folders: dict[Name, Path]
    downloads: dict[Name, Any]
    phantoms: dict[Name, Any]
    cohorts: dict[Name, Any]
    text: dict[Name, Any]
    fairmoe: dict[Name, Any]
    skewprune: dict[Name, Any]
    fedmme: dict[Name, Any]


@dataclass
class Project:
    sections: Sections
    downloads: dict[str, list[Download]] = field(default_factory=dict)
    cohorts: dict[str, Prepared | Phantoms] = field(default_factory=dict)
    text: dict[str, Text] = field(default_factory=dict)
    trials: dict[tuple[str, str], tuple[Trial, list[Cell]]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.problems += [prefix + line for line in str(error).splitlines()]

    def to_download(self, name: str) -> list[Download]:
        return [file for file in self.downloads[name] if not (layout.RAW / name / file.name).exists()]

    def missing_folders(self) -> list[str]:
        """Those that are needed: a clone that has pulled a data set's checksums can do without its files."""
        return [
            f"folders.{name}: the folder {path} does not exist. Put the data set there (see docs/data.md), "
            f"or name its parent with `fairtrial use {self.sections.profile} --data DIR`."
            for name, path in self.sections.folders.items()
            if not path.is_dir() and not (layout.CHECKSUMS / f"{name}.json").exists()
        ]

    def linked_folders(self) -> list[str]:
        """DVC hashes a linked file, but does not look into a linked subfolder: an edit there would rerun nothing."""
        return [
            f"{link} links to a folder, in which DVC would miss edits. Move or copy it here, or link each of its "
            "files, as `cp -rs` does."
            for folder in (*self.sections.folders.values(), layout.METHODS)
            for link in _links_to_folders(folder)
        ]


def _links_to_folders(folder: Path) -> Iterator[Path]:
    for parent, names, _ in os.walk(folder):
        names[:] = sorted(name for name in names if not name.startswith("."))  # hidden folders are never read
        yield from filter(Path.is_symlink, (Path(parent, name) for name in names))


def read_project(values: dict[str, Any]) -> Project:
    project = Project(sections := parse(Sections, values, str(layout.PARAMS)))
    for name, entry in sections.downloads.items():
        with project.noting():
            if name in sections.folders:
                raise UserError(f"downloads.{name}: folders has a data set of that name too")
            project.downloads[name] = parse(Downloads, entry, f"downloads.{name}")
    for name, entry in sections.phantoms.items():
        with project.noting():
            project.cohorts[name] = parse(Phantoms, entry, f"phantoms.{name}")
    for name, entry in sections.cohorts.items():
        with project.noting():
            if name in sections.phantoms:
                raise UserError(f"cohorts.{name}: phantoms has a cohort of that name too")
            project.cohorts[name] = cohort = parse(CohortSettings, entry, f"cohorts.{name}")
            _known(cohort.dataset, sections.folders | sections.downloads, f"cohorts.{name}.dataset", "data set")
    for name, entry in sections.text.items():
        with project.noting():
            _known(name, sections.phantoms | sections.cohorts, "text", "cohort")
            project.text[name] = parse(Text, entry, f"text.{name}")
    for study in KINDS:
        for name, entry in getattr(sections, study).items():
            with project.noting():
                _read_trial(project, study, name, entry)
    if not any(getattr(sections, study) for study in KINDS):
        project.problems.append(f"no trial is declared under {', '.join(KINDS)}")
    return project


def _read_trial(project: Project, study: str, name: str, entry: Any) -> None:
    where, sections = f"{study}.{name}", project.sections
    trial = parse(Trial, entry, where)
    with project.noting(f"{where}.judge: "):
        trial.judge.check(list(trial.train.arms), list(trial.train.conditions) or [""])
    for condition, arms in trial.published.items():
        _known(condition, trial.train.conditions or [""], f"{where}.published", "condition")
        for arm in arms:
            _known(arm, trial.train.arms, f"{where}.published", "arm")
    cells = plan(KINDS[study], trial.train, f"{where}.train")
    project.trials[study, name] = trial, cells
    _known(trial.cohort, sections.phantoms | sections.cohorts, f"{where}.cohort", "cohort")
    if study == "fedmme" and trial.cohort not in sections.text:
        raise UserError(f"{where}: FedMME needs reports, and the section text has no entry '{trial.cohort}'")
    if not (cohort := project.cohorts.get(trial.cohort)):
        return  # its own problem is already listed
    for column in sorted(trial.judge.columns()):
        _known(column, cohort.attribute_names(), f"{where}.judge", "attribute")
    for cell in cells:
        for settings in cell.candidates.values():
            _check_arm(settings, cohort, project.text.get(trial.cohort), f"{where}.train (arm {cell.arm})")


def _check_arm(settings: Arm, cohort: Prepared | Phantoms, text: Text | None, where: str) -> None:
    columns = [settings.attribute, settings.partition.column if isinstance(settings, FedMme) else None]
    for column in filter(None, columns):
        _known(column, cohort.attribute_names(), where, "attribute")
        if column not in cohort.grouped():
            raise UserError(f"{where}: {column} is a number, so the cohort needs `bins` for it")
    if settings.own:
        module = Path(*settings.own.function.partition(":")[0].split("."))
        if not (module.with_suffix(".py").is_file() or module.is_dir()):
            raise UserError(f"{where}: own.function needs the file {module}.py")
    if isinstance(settings, FedMme) and settings.side.from_text and text:
        if settings.side.reporter:
            _known(settings.side.reporter, text.reporters, where, "reporter")
        elif len(text.reporters) > 1:
            raise UserError(f"{where}: set side.reporter to one of {', '.join(text.reporters)}")


def _known(name: str, known: Any, where: str, what: str) -> None:
    if name not in known:
        raise UserError(f"{where}: unknown {what} '{name}' ({suggest(name, known)})")
