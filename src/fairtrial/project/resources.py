"""The slow part of `fairtrial check`: what the params point at."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from fairtrial import devices, layout, store
from fairtrial.cohorts import census
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.download import kaggle_credentials
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Phantoms
from fairtrial.cohorts.sheets import write_sheet
from fairtrial.errors import UserError
from fairtrial.evaluation.results import Evaluation
from fairtrial.project import dry_run, power, workspace
from fairtrial.project.forecast import prepared
from fairtrial.project.validation import Project, sections_in
from fairtrial.text.endpoint import Endpoint
from fairtrial.text.settings import Local, Served
from fairtrial.training import spread
from fairtrial.training.design import Design
from fairtrial.training.external import ExternalTest
from fairtrial.training.own import loaded, own_digest
from fairtrial.training.settings import Own
from fairtrial.weights import Weights

SIDE = 64  # every image is decoded, but need not be kept at its full size


def inspect_resources(project: Project, *, sheets: bool = False) -> Iterator[str]:
    """Add to the project's problems, and yield what else a user should read, such as the data cards."""
    for folder in workspace.exposed_folders(project):
        yield f"git does not ignore {folder}, which holds patient data. The first stage will add it to .gitignore."
    folders = _present_folders(project)
    for name in project.downloads:
        if not (absent := project.to_download(name)):
            continue
        size = sum(file.gigabytes or 0 for file in absent)
        about = f", about {size:.2g} GB" if size else ""
        yield f"{name} is still to be downloaded{about}, so its data are not checked."
        if any(file.on_kaggle for file in absent):
            with project.noting("downloads: "):
                kaggle_credentials()
    cohorts = {}
    for name in project.cohorts:
        cohort = None
        with project.noting(f"cohort {name}: "):
            cohort = small_copy(project.cohorts[name], folders)
        if cohort:
            yield _data_card(project, name, cohort)
            cohorts[name] = cohort
            if sheets:
                write_sheet(cohort, path := layout.SHEETS / f"{name}.png")
                yield f"Its contact sheet is {path}. It shows patients' images, and git ignores it."
    for name in cohorts:
        yield from dry_run.try_cases(project, name, cohorts)
    _check_text_and_methods(project)
    with project.noting():
        spread.wanted()
        devices.device()
        yield from dict.fromkeys(dry_run.try_models(project, cohorts))


def power_of_trials(project: Project, auc: float, *, use_results: bool) -> Iterator[tuple[str, Any]]:
    """Each trial with its forecast, or with the reason why there is none."""
    folders = _present_folders(project)

    @cache
    def cohort(name: str) -> Cohort:
        if found := prepared(name, project.cohorts[name]) or small_copy(project.cohorts[name], folders):
            return found
        raise UserError(f"The data of {name} are not here yet: run `dvc repro prepare@{name}`.")

    for (study, name), (trial, arms) in project.trials.items():
        try:
            if not trial.judge.all_claims():
                raise UserError("It has no claim.")
            external = [ExternalTest.of(one, cohort(one), cohort(trial.cohort), own_ids=True) for one in trial.external]
            forecast = power.from_counts(
                trial, arms, Design(cohort(trial.cohort), trial.train), external, auc=auc, draws=5
            )
            if use_results and (layout.RESULTS / study / name / "comparisons.csv").exists():
                forecast = power.from_results(Evaluation.read(layout.RESULTS / study / name), forecast)
            yield f"{study}.{name}", power.needs(forecast)
        except UserError as error:
            yield f"{study}.{name}", error


def _present_folders(project: Project) -> dict[str, Path]:
    """The data sets that can be read now: local ones, and finished downloads."""
    local = {name: path for name, path in project.sections.folders.items() if path.is_dir()}
    return local | {name: layout.RAW / name for name in project.downloads if not project.to_download(name)}


def _data_card(project: Project, name: str, cohort: Cohort) -> str:
    trials = [trial for trial, _ in project.trials.values()]
    if not any(trial.cohort == name and not trial.train.folds for trial in trials):  # then its own split is unused
        cohort = replace(cohort, cases=cohort.cases.assign(split="test"))
    remarks = [f"- {line}\n" for line in [*cohort.remarks, *census.concerns(cohort)]]
    return f"\nCohort {name}\n{census.counts(cohort).to_string(index=False)}\n{''.join(remarks)}"


def small_copy(settings: Any, folders: dict[str, Path]) -> Cohort | None:
    with store.temporary() as scratch:
        if isinstance(settings, Phantoms):
            generate(settings, scratch / "cohort")
        elif settings.dataset in folders:
            small = settings.model_copy(update={"size": min(settings.size, SIDE)})
            prepare(small, folders[settings.dataset], scratch / "cohort")
        else:
            return None
        return Cohort.read(scratch / "cohort")


def _check_text_and_methods(project: Project) -> None:
    """A reporter may be too large to load, so its weights are only looked up."""
    for part in sections_in(project.text):
        with project.noting():
            if isinstance(part, Weights):
                part.require("config.json")
            elif isinstance(part, Served):
                Endpoint.from_environment()
            elif isinstance(part, Local) and part.tile:
                from fairtrial.text.local import tiling

                tiling(part)
    for part in project.parts():
        if isinstance(part, Own):
            with project.noting():
                own_digest(part)  # names a syntax error
                with loaded(part):
                    pass
