"""Validate the whole params file. Every `dvc repro` begins with this, so it imports no numerical library."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.cohorts.settings import CohortSettings, Download, Downloads, External, Manifest, Phantoms, ReaderSettings
from fairtrial.config import layout, params
from fairtrial.config.errors import UserError, counted
from fairtrial.config.settings import parse, sections_in, suggest
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.protocol import SpanningClaim
from fairtrial.pipeline import spanning, statements
from fairtrial.pipeline.expansion import expand
from fairtrial.pipeline.protocol import record
from fairtrial.pipeline.sections import CommonSections, Sections, TrialSettings
from fairtrial.pipeline.template import outdated
from fairtrial.reporting.names import require_distinct
from fairtrial.studies import registry
from fairtrial.tables.names import column_name
from fairtrial.text.settings import Text
from fairtrial.training.checks import CohortFacts, check_groups
from fairtrial.training.settings import Arm
from fairtrial.trials.arms import PlannedArm, plan


@dataclass
class Project:
    sections: CommonSections  # expanded, and with a section for each study
    downloads: dict[str, list[Download]] = field(default_factory=dict)
    cohorts: dict[str, ReaderSettings | Phantoms] = field(default_factory=dict)
    text: dict[str, Text] = field(default_factory=dict)
    trials: dict[tuple[str, str], tuple[TrialSettings, list[PlannedArm]]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    external: dict[str, External] = field(default_factory=dict)
    spanning: dict[str, SpanningClaim] = field(default_factory=dict)
    protocol: record.Entries = field(default_factory=list)  # the record, which only the stages' settings need

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.problems += [prefix + line for line in str(error).splitlines()]

    def require_no_problems(self) -> None:
        if problems := list(dict.fromkeys(self.problems)):
            raise UserError("\n  ".join([counted(len(problems), "problem"), *problems]))

    def arms(self, study: str, trial: str) -> Iterator[tuple[str, Arm]]:
        """The settings of every condition, arm and candidate of a sweep, each with its place for a message."""
        for planned in self.trials[study, trial][1]:
            for settings in planned.candidates.values():
                yield f"{study}.{trial}.train (arm {planned.arm})", settings

    def trials_by_name(self) -> dict[str, TrialSettings]:
        return {f"{study}.{name}": trial for (study, name), (trial, _) in self.trials.items()}

    def parts(self) -> list[BaseModel]:
        """Every distinct section within the settings of the arms and of `text`."""
        arms = [settings for trial in self.trials for _, settings in self.arms(*trial)]
        return list({part.model_dump_json(): part for part in sections_in([*arms, *self.text.values()])}.values())

    def is_pilot(self, cohort: str) -> bool:
        settings = self.cohorts[cohort]
        return isinstance(settings, ReaderSettings) and bool(settings.pilot and settings.pilot.run)

    def facts(self, cohort: str) -> CohortFacts:
        """As far as the params tell them."""
        settings = self.cohorts[cohort]
        reporters = list(self.text[cohort].reporters) if cohort in self.text else []
        side = 0 if (features := settings.feature_names()) else settings.image_size
        attributes, grouped, has_cuts = settings.attribute_names(), settings.grouped(), bool(settings.cuts())
        return CohortFacts(
            side, attributes, grouped, reporters, features=features, task=settings.task(), has_cuts=has_cuts
        )

    def check_arms(self, study: str, trial: str, facts: CohortFacts) -> None:
        for where, settings in self.arms(study, trial):
            self.problems += [f"{where}: {problem}" for problem in settings.check(facts)]

    def cohorts_without_text(self) -> set[str]:
        """Those of trials whose study could read reports, though none are made."""
        able = [trial.cohort for (study, _), (trial, _) in self.trials.items() if registry.arm_class(study).READS_TEXT]
        return set(able) - set(self.text)

    def to_download(self, name: str) -> list[Download]:
        return [file for file in self.downloads[name] if not (layout.RAW / name / file.name).exists()]

    def missing_folders(self) -> list[str]:
        """Those that are needed: a clone that has pulled a data set's checksums can do without its files."""
        absent = [name for name, path in self.sections.folders.items() if not path.is_dir()]
        return [self.missing_folder(name) for name in absent if not (layout.CHECKSUMS / f"{name}.json").exists()]

    def missing_folder(self, name: str) -> str:
        return (
            f"folders.{name}: the folder {self.sections.folders[name]} does not exist. Put the data set there (see "
            f"docs/data.md), or name its parent with `fairtrial use {self.sections.profile} --data DIR`."
        )

    def features_elsewhere(self, cohort: str) -> dict[str, Path]:
        """The cohort's files of features that lie outside its data set's folder."""
        settings = self.cohorts[cohort]
        if not isinstance(settings, Manifest):
            return {}
        return settings.features_elsewhere(self.sections.folders.get(settings.dataset, layout.RAW / settings.dataset))

    def linked_folders(self) -> list[str]:
        """DVC hashes a linked file, but does not look into a linked subfolder: an edit there would rerun nothing."""
        return [
            f"{link} links to a folder, in which DVC would miss edits. Move or copy it here, or link each of its "
            "files, as `cp -rs` does."
            for folder in (*self.sections.folders.values(), layout.METHODS)
            for link in links_to_folders(folder)
        ]


def links_to_folders(folder: Path) -> Iterator[Path]:
    for parent, names, _ in os.walk(folder):
        names[:] = sorted(name for name in names if not name.startswith("."))  # hidden folders are never read
        yield from filter(Path.is_symlink, (Path(parent, name) for name in names))


def open_project() -> Project:
    """The project in this folder, with every problem that can be found without reading its data."""
    project = read_project(params.load())
    project.problems += [*project.missing_folders(), *project.linked_folders(), *outdated()]
    with project.noting():
        project.protocol = record.read()
    return project


def read_project(values: dict[str, Any]) -> Project:
    project = Project(sections := parse(Sections, expand(values), str(layout.PARAMS)))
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
            if name in project.cohorts and project.cohorts[name].feature_names():
                raise UserError(f"text.{name}: reports are made of images, and this cohort has only features")
    for name, entry in sections.external.items():
        with project.noting():
            _known(name, sections.phantoms | sections.cohorts, "external", "cohort")
            project.external[name] = parse(External, entry or {}, f"external.{name}")
    for study in registry.STUDIES:
        for name, entry in getattr(sections, study).items():
            with project.noting():
                _read_trial(project, study, name, entry)
    project.problems += statements.borrowed(project.trials_by_name(), project.cohorts)
    for name, entry in sections.claims.items():
        with project.noting():
            project.spanning[name] = claim = parse(SpanningClaim, entry, f"claims.{name}")
            with project.noting(f"claims.{name}.parts: "):
                spanning.check(claim, project.trials_by_name())
    if not any(getattr(sections, study) for study in registry.STUDIES):
        project.problems.append(f"no trial is declared under {', '.join(registry.STUDIES)}")
    return project


def _read_trial(project: Project, study: str, name: str, entry: Any) -> None:
    where, sections = f"{study}.{name}", project.sections
    trial = parse(TrialSettings, entry, where)
    with project.noting(f"{where}.judge: "):
        trial.judge.check(list(trial.train.arms), list(trial.train.conditions) or [""])
    for condition, arms in trial.published.items():
        _known(condition, trial.train.conditions or [""], f"{where}.published", "condition")
        for arm, figures in arms.items():
            _known(arm, trial.train.arms, f"{where}.published", "arm")
            for figure in figures:
                _known(figure.partition(" ")[0], METRICS, f"{where}.published", "metric")
    _check_names(trial, f"{where}.names")
    kind = registry.arm_class(study)
    project.trials[study, name] = trial, plan(kind, trial.train, f"{where}.train")
    _known(trial.cohort, sections.phantoms | sections.cohorts, f"{where}.cohort", "cohort")
    readers = [place for place, settings in project.arms(study, name) if settings.reporter() is not None]
    if readers and trial.cohort not in sections.text:
        raise UserError(f"{readers[0]}: it needs reports, and the section text has no entry '{trial.cohort}'")
    if trial.cohort not in project.cohorts or (readers and trial.cohort not in project.text):
        return  # its own problem is already listed
    facts = project.facts(trial.cohort)
    project.check_arms(study, name, facts)
    for attribute in trial.train.stratify:
        project.problems += [f"{where}.train.stratify: {problem}" for problem in check_groups(attribute, facts)]
    if trial.train.folds and project.is_pilot(trial.cohort):
        raise UserError(f"{where}: folds would test every case, so a pilot needs `train.folds: null`")
    if trial.train.folds and "fold" in facts.attributes:
        raise UserError(f"{where}: with `folds`, the attribute `fold` needs another name")
    for column in sorted(trial.judge.on_cohort(None).needed_columns()):
        _known(column_name(column), facts.attributes, f"{where}.judge", "attribute")
    _check_external(project, trial, where)
    for place, settings in project.arms(study, name):
        if own := settings.user_code():
            module = Path(*own.function.partition(":")[0].split("."))
            if not (module.with_suffix(".py").is_file() or module.is_dir()):
                raise UserError(
                    f"{place}: {'own.function' if settings.own else own.function} needs the file {module}.py"
                )


def _check_names(trial: TrialSettings, where: str) -> None:
    for arm in trial.names.arms:
        _known(arm.partition("+")[0], trial.train.arms, f"{where}.arms", "arm")
    for condition in trial.names.conditions:
        _known(condition, trial.train.conditions, f"{where}.conditions", "condition")
    require_distinct(f"arms of {where}", ((arm, trial.names.arm(arm)) for arm in trial.train.arms))
    require_distinct(f"conditions of {where}", ((one, trial.names.condition(one)) for one in trial.train.conditions))


def _check_external(project: Project, trial: TrialSettings, where: str) -> None:
    for name, comparison in trial.judge.claimed():
        if comparison.cohort is not None:
            _known(comparison.cohort, trial.external, f"{where}.judge.claims.{name}", "external cohort")
    if len({trial.cohort, *trial.external}) <= len(trial.external):
        raise UserError(f"{where}.external: list each cohort once, and not the trial's own")
    for name in trial.external:
        _known(name, project.sections.phantoms | project.sections.cohorts, f"{where}.external", "cohort")
        if name not in project.sections.external:
            raise UserError(
                f"{where}.external: DVC must know of {name}, so add `external: {{{name}: {{}}}}` at the top level"
            )
        if name not in project.cohorts:
            continue
        facts = project.facts(name)
        if problem := _other_inputs(project, trial.cohort, name):
            raise UserError(f"{where}.external: {problem}")
        for column in sorted(trial.judge.on_cohort(name, facts.attributes).needed_columns()):
            _known(column_name(column), facts.attributes, f"{where}.judge (cohort {name})", "attribute")


def _other_inputs(project: Project, internal: str, external: str) -> str | None:
    """Why models of the one cohort cannot read the other's cases."""
    ours, theirs = project.cohorts[internal], project.cohorts[external]
    if absent := [name for name in ours.feature_names() if name not in theirs.feature_names()]:
        return f"give {external} `features` under the names that {internal} has: it lacks {', '.join(absent)}"
    if ours.feature_names():
        return None
    if theirs.feature_names():
        return f"{external} has only features, and the models of {internal} read images"
    if theirs.image_size != ours.image_size:
        return f"give {external} the `image_size` of {internal}, which is {ours.image_size}"
    if isinstance(ours, Preparation) and isinstance(theirs, Preparation):  # phantoms are not prepared
        for key, value in ours.preparation().items():
            if theirs.preparation()[key] != value:
                return (
                    f"give {external} the `{key}` of {internal}, which is {json.dumps(value)}, so that its images are "
                    "prepared as the models' own were"
                )
    return None


def _known(name: str, known: Any, where: str, what: str) -> None:
    if name not in known:
        raise UserError(f"{where}: unknown {what} '{name}' ({suggest(name, known)})")
