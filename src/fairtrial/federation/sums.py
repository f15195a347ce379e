"""The files of sites that send sums. A combined file is of the same kind, and lists the sites that are in it."""

from collections.abc import Mapping
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.config.errors import UserError, counted
from fairtrial.federation import exposure, repeats
from fairtrial.federation.recipe import Recipe
from fairtrial.models.moments.sums import Sums, in_chunks, sum_batches
from fairtrial.models.sources import origin
from fairtrial.storage.arrays import create_array
from fairtrial.studies.fedmme import linear
from fairtrial.studies.fedmme.clients import Federation, upload_bytes
from fairtrial.tables.names import fold
from fairtrial.training.data import UNKNOWN, Groups
from fairtrial.training.result import Tensors

MOST_GROUPS = 50


def site_sums(
    federation: Federation, recipe: Recipe, name: str | None, scratch: Path, *, trusted: bool
) -> tuple[dict[str, Any], Tensors]:
    """What its card adds to the recipe, and the sums. The features pass through `scratch`, and none is stored."""
    job, settings = federation.job, federation.settings
    groups = _groups(job.groups, recipe)
    rows = linear.shared_rows(job, job.data.train, groups)
    _note_left_out(job.data.labels, groups, np.setdiff1d(job.data.train, rows), recipe)
    if not len(rows):
        raise UserError(f"no cell has {settings.min_cell} subjects, so there is nothing to share")
    if not recipe.groups and not recipe.bins:  # not even the name of a group that is left out is shared
        kept = [groups.names[code] for code in np.unique(groups.codes[rows]) if code != UNKNOWN]
        groups = Groups(pd.Index(kept).get_indexer(np.array([*groups.names, ""])[groups.codes]), kept)
    cases, labels, codes = job.data.cases.iloc[rows], job.data.labels[rows], groups.codes[rows]
    classifier = linear.moment_classifier(
        federation, linear.encoder(job).unstored_features if settings.frozen else None
    )
    width = classifier.features(rows[:1]).shape[1]
    if not trusted:
        cells = [_cell_name(label, code, groups, recipe) for label, code in zip(labels, codes, strict=True)]
        exposure.require_crowd(cases["subject"], pd.Series(cells, cases.index), width)

    features = create_array(scratch / "features.npy", np.float64, (len(rows), width))
    chunks = in_chunks(np.arange(len(rows)))
    with tqdm(desc="summing", total=len(rows), unit="image", delay=2) as bar:
        for chunk in chunks:
            features[chunk] = classifier.features(rows[chunk])
            bar.update(len(chunk))
    batches = ((features[chunk], labels[chunk], codes[chunk]) for chunk in chunks)
    sums = sum_batches(batches, len(recipe.classes), len(groups.names))
    if not trusted:
        exposure.require_none_alone(sums.gram, (features[chunk] for chunk in chunks), cases["image_hash"])
    site = repeats.site_entry(name, job.data.cases["image_hash"], trusted=trusted) | {"cases": len(rows)}
    card = {
        "revision": origin(settings.frozen).revision if settings.frozen else None,
        "groups": groups.names,
        "fixed_groups": bool(recipe.groups or recipe.bins),
        "sites": [site],
    }
    return card, sums.tensors()


def _groups(found: Groups, recipe: Recipe) -> Groups:
    """In one spelling, and in the recipe's order if it lists them."""
    attribute = recipe.settings.attribute
    if attribute and not found.names:
        raise UserError(f"no case has a known {attribute}")
    if len(found.names) > MOST_GROUPS:
        raise UserError(f"{attribute} has {len(found.names)} groups, and the limit is {MOST_GROUPS}")
    names = [fold(name) for name in recipe.groups or recipe.binned_groups() or sorted(found.names, key=fold)]
    if strange := [name for name in found.names if fold(name) not in names]:
        raise UserError(f"{attribute} '{strange[0]}' is none of the recipe's groups, {', '.join(recipe.groups)}")
    return Groups(np.array([*(names.index(fold(name)) for name in found.names), UNKNOWN])[found.codes], names)


def _cell_name(label: int, code: int, groups: Groups, recipe: Recipe) -> str:
    attribute = recipe.settings.attribute
    return recipe.classes[label] + (f", {attribute} {[*groups.names, 'unknown'][code]}" if attribute else "")


def _note_left_out(labels: np.ndarray, groups: Groups, rows: np.ndarray, recipe: Recipe) -> None:
    for (label, code), count in (
        pd.DataFrame({"label": labels[rows], "code": groups.codes[rows]}).value_counts().items()
    ):
        print(
            f"note: {_cell_name(label, code, groups, recipe)} has under {recipe.settings.min_cell} subjects, "
            f"so its {counted(count, 'image')} will be left out of every sum."
        )


def summary(card: Mapping[str, Any], tensors: Tensors) -> str:
    """All that a file holds, for whoever is about to send it."""
    columns = [*card["groups"], "unknown" if card["settings"]["attribute"] else "images"]
    counts = pd.DataFrame(tensors["counts"].astype(int), card["classes"], columns)
    width = tensors["features"].shape[2]
    return (
        f"{counts.to_string()}\n"
        f"The file holds these counts, the sum of the {width:,} features in each of these cells, and the sums of their "
        f"products: {upload_bytes(tensors) / 1e6:,.1f} MB. "
        "It also has the recipe, and each site's name and a fingerprint of its set of images.\n"
        "Sums are not private: whoever has many images like a site's may tell whether a given one is among its own."
    )


def combined(paths: list[Path], cards: list[dict[str, Any]], files: list[Tensors]) -> tuple[dict[str, Any], Tensors]:
    for path, card in zip(paths, cards, strict=True):
        if "sites" not in card:
            raise UserError(f"{path} is a trial's model, and holds no sums")
    repeats.require_each_once(paths, cards, "count")
    # A site may lack a group. Otherwise the names must be the same, or `F` and `female` would be balanced as two.
    widest, names = max(zip(paths, (card["groups"] for card in cards), strict=True), key=lambda one: len(one[1]))
    for path, card in zip(paths, cards, strict=True):
        if not set(card["groups"]) <= set(names) or (card["fixed_groups"] and set(card["groups"]) != set(names)):
            raise UserError(
                f"{path} and {widest} disagree on groups: {', '.join(card['groups'])} against {', '.join(names)}. "
                "List them under `groups` in the recipe, and spell them alike at every site"
            )
    names = sorted(names)
    # In a fixed order, so that the same sites give the same bits.
    ordered = sorted(zip(cards, files, strict=True), key=lambda one: one[0]["sites"][0]["images"])
    total = reduce(add, (Sums.from_tensors(own).with_groups(card["groups"], names) for card, own in ordered))
    sites = [site for card, _ in ordered for site in card["sites"]]
    fixed = any(card["fixed_groups"] for card in cards)
    joint: dict[str, Any] = ordered[0][0] | {"groups": names, "fixed_groups": fixed, "sites": sites}
    # A file of an earlier release is not calibrated. Its sums are as good as any, so it does not hold the others back.
    calibrate = any(card["settings"]["moments"]["calibrate"] for card in cards)
    settings = joint["settings"] | {"moments": joint["settings"]["moments"] | {"calibrate": calibrate}}
    return joint | {"settings": settings}, total.tensors()
