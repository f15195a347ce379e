"""`fairtrial site` and `fairtrial combine`: one-shot federation between real sites."""

from pathlib import Path
from typing import Annotated, Any, Self

import typer
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from fairtrial import params
from fairtrial.errors import UserError
from fairtrial.settings import Settings, parse
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.text.settings import Encoder, Reporter

Out = Annotated[Path, typer.Option(help="The .safetensors file to write.")]


class Recipe(Settings):
    """What all sites agree on beforehand."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    classes: Annotated[list[str], Field(min_length=2)]  # of two, the last is positive
    size: PositiveInt = 224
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


def site(
    images: Annotated[Path, typer.Argument(help="This site's manifest, or a folder with a subfolder per class.")],
    recipe: Annotated[Path, typer.Option(help="The YAML file that all sites share: see docs/federation.md.")],
    out: Out,
    skip: Annotated[bool, typer.Option("--skip", help="Leave out missing and unreadable images.")] = False,
) -> None:
    """Train on one site's images, and export one file that holds no image, report or id."""
    _require_new(out)
    agreed = parse(Recipe, params.load(recipe), str(recipe))
    import tempfile

    from fairtrial.cli.scoring import vectors_for
    from fairtrial.cohorts.loose import as_cohort, read_images
    from fairtrial.studies.fedmme.clients import Federation
    from fairtrial.training.data import Data
    from fairtrial.training.job import Job, weights_of
    from fairtrial.training.log import Log
    from fairtrial.training.models import save_model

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
    weights = {f"0/{name}": array for name, array in weights_of(model).items()}
    save_model(out, card | {"seed": agreed.seed, "settings": settings.model_dump(mode="json")}, weights)
    print(f"Trained on {len(rows):,} images. Wrote {out}: the weights, the classes and the recipe's settings.")


def combine(models: Annotated[list[Path], typer.Argument(help="Files from `site` or `combine`.")], out: Out) -> None:
    """Join sites' files into one ensemble, in which each has an equal vote."""
    _require_new(out)
    from safetensors.numpy import load_file

    from fairtrial.cli.scoring import members
    from fairtrial.training.models import read_model_card, save_model

    cards = [read_model_card(path) for path in models]
    agreed = [_terms(card, path) for card, path in zip(cards, models, strict=True)]
    for path, terms in zip(models, agreed, strict=True):
        if differing := [name for name, value in terms.items() if value != agreed[0][name]]:
            name = differing[0]
            raise UserError(f"{path} and {models[0]} disagree on {name}: {terms[name]} against {agreed[0][name]}")
    voters: list[tuple[Path, dict]] = []
    for path in models:
        for member in members(load_file(path)):
            for earlier, other in voters:
                if all((array == other[name]).all() for name, array in member.items()):
                    raise UserError(f"{path} repeats a model of {earlier}, which would vote twice")
            voters.append((path, member))
    weights = {f"{index}/{name}": array for index, (_, own) in enumerate(voters) for name, array in own.items()}
    save_model(out, {name: value for name, value in cards[0].items() if name != "key"}, weights)
    print(f"Wrote {out}, an ensemble of {len(voters)} models.")


def _terms(card: dict[str, Any], path: Path) -> dict[str, Any]:
    """What voters must share: classes, preprocessing and architecture. Their schedules may differ."""
    if card["study"] != "fedmme" or card["settings"].get("method") != "vote":
        raise UserError(f"{path} is not from `fairtrial site`, and is no FedMME ensemble")
    settings = parse(FedMme, card["settings"], f"{path}: settings").model_dump()
    shared = {name: settings[name] for name in ("backbone", "side", "vision", "vote")}
    sizes = {"image size": card["cohort_size"], "input size": settings["size"] or card["cohort_size"]}
    return {"classes": card["classes"], **sizes, "reports": card.get("text"), **shared}


def _require_new(out: Path) -> None:
    if out.exists():
        raise UserError(f"{out} exists: choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
