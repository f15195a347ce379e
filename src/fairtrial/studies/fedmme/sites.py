"""One-shot federation between real sites: each trains one model, and their files make a voting ensemble."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator
from safetensors.numpy import load_file

from fairtrial import params
from fairtrial.cohorts.loose import as_cohort, read_images
from fairtrial.errors import UserError
from fairtrial.settings import Settings, parse, written_as
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.fedmme.combine import members, pack
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.text.new_cases import vectors_for
from fairtrial.text.settings import Encoder, Reporter
from fairtrial.training.data import Data
from fairtrial.training.job import Job, weights_of
from fairtrial.training.log import Log
from fairtrial.training.models import read_model_card, save_model
from fairtrial.training.result import Tensors


class Recipe(Settings):
    """What all sites agree on beforehand."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    classes: Annotated[list[str], Field(min_length=2)]  # of two, the last is positive
    size: Annotated[PositiveInt, written_as("image_size")] = 224
    seed: NonNegativeInt = 0
    settings: FedMme = FedMme()
    reporter: Reporter | None = None
    encoder: Encoder | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        settings = self.settings
        if len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("a class is listed twice")
        if settings.side.from_text != bool(self.reporter and self.encoder):
            raise ValueError("`reporter`, `encoder` and `settings.side.kind: reports` go together")
        if settings.method != "vote" or settings.attribute or settings.train.select != "last":
            raise ValueError("a site trains one model on all its rows: leave out method, attribute and train.select")
        return self


def train_site(images: Path, recipe: Path, out: Path, *, skip: bool) -> int:
    """Write a site's file, and return how many images it was trained on."""
    agreed = parse(Recipe, params.load(recipe), str(recipe))
    source, settings = read_images(images, labelled=True, skip=skip), agreed.settings
    card: dict[str, Any] = {"study": "fedmme", "classes": agreed.classes, "cohort_size": agreed.size}
    with tempfile.TemporaryDirectory() as scratch:
        cohort = as_cohort(source, agreed.classes, agreed.size, "train", Path(scratch), skip=skip)
        if len(cohort.cases) < 2:
            raise UserError(f"{images}: a site needs at least two images")
        vectors = {}
        if settings.side.from_text:
            made = vectors[settings.side.reporter or "own"] = vectors_for(cohort, agreed.model_dump(mode="json"))
            card["text"] = made.made_by
        job = Job(settings, agreed.seed, Data.blind(cohort), "site")
        federation, rows = Federation(job, vectors), job.data.train
        model = federation.model()
        job.fit(federation.task(model, rows, rows[:0]), settings.train, job.seed, Log(), "site")
    card |= {"seed": agreed.seed, "settings": settings.model_dump(mode="json")}
    save_model(out, card, pack([weights_of(model)]))
    return len(rows)


def combine_sites(models: list[Path], out: Path) -> int:
    """Write the ensemble of these files, and return how many models vote in it."""
    cards = [read_model_card(path) for path in models]
    agreed = [_terms(card, path) for card, path in zip(cards, models, strict=True)]
    for path, terms in zip(models, agreed, strict=True):
        if differing := [name for name, value in terms.items() if value != agreed[0][name]]:
            name = differing[0]
            raise UserError(f"{path} and {models[0]} disagree on {name}: {terms[name]} against {agreed[0][name]}")
    voters: list[tuple[Path, Tensors]] = []
    for path in models:
        for member in members(load_file(path)):
            for earlier, other in voters:
                if all((array == other[name]).all() for name, array in member.items()):
                    raise UserError(f"{path} repeats a model of {earlier}, which would vote twice")
            voters.append((path, member))
    card = {name: value for name, value in cards[0].items() if name != "key"}
    save_model(out, card, pack([member for _, member in voters]))
    return len(voters)


def _terms(card: dict[str, Any], path: Path) -> dict[str, Any]:
    """What voters must share: classes, preprocessing and architecture. Their schedules may differ."""
    if card["study"] != "fedmme" or card["settings"].get("method") != "vote":
        raise UserError(f"{path} is not from `fairtrial site`, and is no FedMME ensemble")
    settings = parse(FedMme, card["settings"], f"{path}: settings").model_dump()
    shared = {name: settings[name] for name in ("backbone", "side", "vision", "vote")}
    sizes = {"image size": card["cohort_size"], "input size": settings["size"] or card["cohort_size"]}
    return {"classes": card["classes"], **sizes, "reports": card.get("text"), **shared}
