"""The slow part of `fairtrial check`: what the params point at."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fairtrial import layout, store
from fairtrial.cli.project import Project
from fairtrial.cohorts import census
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.download import kaggle_credentials
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Phantoms
from fairtrial.errors import UserError
from fairtrial.studies.fairmoe.settings import Backbone, FairMoe
from fairtrial.text.endpoint import Endpoint
from fairtrial.text.settings import Served, Supplied
from fairtrial.training.settings import Own
from fairtrial.weights import Weights

SIDE = 64  # every image is decoded, but need not be kept at its full size


def check_resources(project: Project) -> None:
    folders = {name: path for name, path in project.sections.folders.items() if path.is_dir()}
    for name in project.downloads:
        if not (absent := project.to_download(name)):
            folders[name] = layout.RAW / name
            continue
        size = sum(file.gigabytes or 0 for file in absent)
        print(f"{name} is still to be downloaded{f', about {size:.2g} GB' * bool(size)}, so its data are not checked.")
        if any(file.on_kaggle for file in absent):
            with project.noting("downloads: "):
                kaggle_credentials()
    for name in project.cohorts:
        with project.noting(f"cohort {name}: "):
            _check_cohort(project, name, folders)

    arms = [one for _, cells in project.trials.values() for cell in cells for one in cell.candidates.values()]
    parts = {part.model_dump_json(): part for part in _parts([*arms, *project.text.values()])}
    checkpoints = {part.checkpoint for part in parts.values() if isinstance(part, Backbone)}
    for part in parts.values():
        with project.noting():
            if isinstance(part, Weights):
                part.require("open_clip_model.safetensors" if part in checkpoints else "config.json")
            elif isinstance(part, Served):
                Endpoint.from_environment()
            elif isinstance(part, Backbone) and part.clip:
                _check_clip(part)
            elif isinstance(part, Own):
                from fairtrial.training.own import loaded, own_digest

                own_digest(part)  # names a syntax error
                with loaded(part):
                    pass


def _parts(value: Any) -> Iterator[BaseModel]:
    """Every section within some settings."""
    if isinstance(value, BaseModel):
        yield value
        value = dict(value)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _parts(inner)


def _check_clip(backbone: Backbone) -> None:
    from fairtrial.studies.fairmoe.backbones import open_clip_entry

    if hub := open_clip_entry(backbone)[1].get("hf_hub"):
        Weights(model="/".join(hub.split("/")[:2])).require("open_clip_config.json")


def _check_cohort(project: Project, name: str, folders: dict[str, Path]) -> None:
    settings: Any = project.cohorts[name]
    with store.temporary() as scratch:
        if isinstance(settings, Phantoms):
            generate(settings, scratch / name)
        elif settings.dataset in folders:
            prepare(
                settings.model_copy(update={"size": min(settings.size, SIDE)}),
                folders[settings.dataset],
                scratch / name,
            )
        else:
            return
        cohort = Cohort.read(scratch / name)
    print(f"\nCohort {name}", census.counts(cohort).to_string(index=False), sep="\n")
    print(*(f"- {line}" for line in [*cohort.card["remarks"], *census.concerns(cohort)]), "", sep="\n")

    reporters = project.text[name].reporters.values() if name in project.text else []
    needs_notes = any(isinstance(reporter, Supplied) for reporter in reporters)
    for (study, trial), (declared, cells) in project.trials.items():
        for arm in (one for cell in cells for one in cell.candidates.values() if declared.cohort == name):
            if isinstance(arm, FairMoe):
                needs_notes |= arm.text == "notes" and arm.objective == "contrastive"
                if len(arm.prompts) != len(cohort.classes):
                    project.problems.append(f"{study}.{trial}: give a prompt for each of {', '.join(cohort.classes)}")
    if needs_notes and (cohort.cases["note"] == "").all():
        raise UserError("it has no text, which `engine: notes` and Fair-MoE's `text: notes` need")
