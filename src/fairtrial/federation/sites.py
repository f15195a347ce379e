"""One-shot federation between real sites. Each exports one file: a model that will vote, or sums that will be added."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.decoding import PLAINNESS
from fairtrial.cohorts.images.preparation import for_card, of_model
from fairtrial.cohorts.new_images import as_cohort, read_images
from fairtrial.cohorts.subjects import with_copies_linked
from fairtrial.config import params
from fairtrial.config.errors import UserError, counted
from fairtrial.config.remarks import Remarks
from fairtrial.config.settings import parse
from fairtrial.federation import encoders, repeats, sums
from fairtrial.federation.recipe import Recipe
from fairtrial.storage import store
from fairtrial.storage.files import draft_folder, keep_out_of_git
from fairtrial.storage.model_files import read_model, require_finite, save_model
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.fedmme.combine import members, pack
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.text.new_cases import vectors_for
from fairtrial.text.settings import Encoder, Reporter, resolved
from fairtrial.training.job import Job, weights_of
from fairtrial.training.log import Log
from fairtrial.training.result import Tensors
from fairtrial.training.threads import threads
from fairtrial.trials.rows import blind


def _require_new(out: Path) -> None:
    if out.exists():
        raise UserError(f"{out} exists: choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    keep_out_of_git(out)


def _save(out: Path, card: dict[str, Any], tensors: Tensors) -> None:
    _require_new(out)  # again, as training may have taken hours
    save_model(out, card, tensors)


def train_site(images: Path, recipe: Path, out: Path, *, skip: bool, name: str | None, trusted: bool) -> int:
    """Write a site's file, and return how many images are in it."""
    _require_new(out)
    agreed = parse(Recipe, params.load(recipe), str(recipe))
    settings, attribute = agreed.settings, agreed.settings.attribute
    grouped = {attribute: agreed.bins} if attribute else {}
    source = read_images(images, labelled=True, skip=skip, grouped=grouped)
    card: dict[str, Any] = {"study": "fedmme", "classes": agreed.classes, "cohort_size": agreed.image_size}
    card |= {"seed": agreed.seed, "settings": settings.model_dump(mode="json")} | for_card(agreed.preparation())
    if settings.side.kind in ("reports", "image_encoder"):  # the store keeps what these make of each image
        keep_out_of_git(store.root())
    card |= encoders.for_card(settings, agreed.image_size)
    # The system's scratch folder is often small.
    with draft_folder(out.parent) as scratch, threads(settings.threads):
        cohort = as_cohort(source, agreed.classes, agreed, "train", scratch, skip=skip, attributes=[*grouped])
        if len(cohort.cases) < 2:
            raise UserError(f"{images}: a site needs at least two images")
        if settings.method == "moments":  # only the sums count subjects
            cohort = _with_copies_linked(cohort)
        vectors = {}
        if settings.side.from_text:
            made = vectors[settings.side.reporter or "own"] = vectors_for(cohort, agreed.model_dump(mode="json"))
            card["text"] = made.made_by
        job = Job(settings, agreed.seed, blind(cohort), "site")
        federation, rows = Federation(job, vectors), job.data.train
        if settings.method == "moments":
            about, tensors = sums.site_sums(federation, agreed, name, scratch, trusted=trusted)
            _save(out, card | about, tensors)
            return int(tensors["counts"].sum())
        model = federation.model()
        job.fit(federation.task(model, rows, rows[:0]), settings.train, job.seed, Log(), "site")
    site = repeats.site_entry(name, cohort.cases["image_hash"], trusted=trusted)
    _save(out, card | {"sites": [site]}, pack([weights_of(model)]))
    return len(rows)


def _with_copies_linked(cohort: Cohort) -> Cohort:
    remarks: Remarks = []
    named = cohort.cases.assign(label=[cohort.classes[label] for label in cohort.cases["label"]], **{PLAINNESS: ""})
    subjects = with_copies_linked(named, cohort.thumbnails, remarks)["subject"]
    for remark in remarks:
        print(f"note: {remark}", file=sys.stderr)
    return replace(cohort, cases=cohort.cases.assign(subject=subjects))


def combine_sites(models: list[Path], out: Path) -> int:
    """Write the joint model of these files, and return how many sites are in it."""
    _require_new(out)
    cards, files = (list(part) for part in zip(*map(read_model, models), strict=True))
    agreed = [_terms(card, path) for card, path in zip(cards, models, strict=True)]
    for path, card, terms in zip(models, cards, agreed, strict=True):
        if name := next((name for name, value in terms.items() if value != agreed[0][name]), None):
            if name in ("encoder", "side"):
                encoders.refuse_legacy_with_other((models[0], cards[0]), (path, card))
            raise UserError(f"{path} and {models[0]} disagree on {name}: {terms[name]} against {agreed[0][name]}")
        _require_same_preparation((models[0], cards[0]), (path, card))
    if agreed[0]["method"] == "moments":
        card, tensors = sums.combined(models, cards, files)
        _save(out, card, tensors)
        return len(card["sites"])
    repeats.require_each_once(models, cards, "vote")
    voters: list[tuple[Path, Tensors]] = []
    for path, file in zip(models, files, strict=True):
        require_finite(file, path)
        for member in members(file):
            for earlier, other in voters:
                if all((array == other[name]).all() for name, array in member.items()):
                    raise UserError(f"{path} repeats a model of {earlier}, which would vote twice")
            voters.append((path, member))
    card = {name: value for name, value in cards[0].items() if name != "key"}
    card["sites"] = [site for own in cards for site in own.get("sites", [])]
    _save(out, card, pack([member for _, member in voters]))
    return len(voters)


def _require_same_preparation(*files: tuple[Path, dict[str, Any]]) -> None:
    """A file of an earlier release prepared its images otherwise than a recipe does by default."""
    (old, old_card), (new, new_card) = sorted(files, key=lambda file: int(file[1]["format"]))
    wanted, found = (for_card(of_model(card).preparation()) for card in (old_card, new_card))
    if keys := [key for key in wanted if wanted[key] != found[key]]:
        lines = "".join(f"\n{key}: {json.dumps(wanted[key])}" for key in keys)
        raise UserError(
            f"{new} and {old} disagree on {', '.join(keys)}, and so on how images are prepared. "
            f"Make {new} again, with this in its recipe:{lines}"
        )


def contents(path: Path) -> str:
    """What a file that was just written holds."""
    card, tensors = read_model(path)
    if "gram" in tensors:
        return f"Wrote {path}, with the sums of {counted(len(card['sites']), 'site')}.\n{sums.summary(card, tensors)}"
    count = len(members(tensors))
    held = "the weights" if count == 1 else f"an ensemble of {count} models"
    return f"Wrote {path}: {held}, the recipe, and each site's name and a fingerprint of its set of images."


def _terms(card: dict[str, Any], path: Path) -> dict[str, Any]:
    """What sites must share. The schedules of voters may differ."""
    if card["study"] != "fedmme" or card["settings"].get("method") not in ("vote", "moments"):
        raise UserError(f"{path} is not from `fairtrial site`, and is no FedMME ensemble")
    settings = parse(FedMme, card["settings"], f"{path}: settings")
    terms = {"method": settings.method, "classes": card["classes"], "image size": card["cohort_size"]}
    terms |= {"input size": settings.image_size or card["cohort_size"], "reports": _made_by(card.get("text"))}
    side = settings.side.model_dump() | {"encoder": encoders.terms(settings.side.encoder, card)}
    terms |= {"side": side, "vision": settings.vision}
    if settings.method == "vote":
        return terms | {"backbone": settings.backbone, "vote": settings.vote}
    if encoder := encoders.terms(settings.frozen, card):
        del encoder["revision"]
    if encoder and encoder["model"].startswith((".", "/")):
        del encoder["model"]  # each site has its own path, and the revision is the files' checksum
    terms |= {"encoder": encoder, "revision": card["revision"], "attribute": settings.attribute}
    moments = settings.moments.model_dump(exclude={"calibrate"})  # which changes no sum
    return terms | {"moments": moments, "seed": card["seed"] if settings.moments.random_features else None}


def _made_by(text: dict[str, Any] | None) -> list[Any] | None:
    """As settings, so that a file from before a key existed agrees with one that has its default."""
    if not text:
        return None
    return [resolved(parse(kind, text[name], name)) for name, kind in (("reporter", Reporter), ("encoder", Encoder))]
