"""Know a site that is in a model twice: by its name, or by its images, though no file lists any."""

import hashlib
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtr

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import digest
from fairtrial.tables.names import fold

Site = dict[str, Any]  # an entry of a card's `sites`
SHORTEST, LONGEST = 16, 16384  # numbers in a sketch
IMAGES_PER_NUMBER = 10  # in a longer sketch, one image would stand out from the noise of the others
FALSE_ALARM = 1e-6  # the chance that two sites with nothing in common seem to overlap


def site_entry(name: str | None, image_hashes: Iterable[str], *, trusted: bool) -> Site:
    hashes = sorted(image_hashes)
    distinct = set(hashes)
    length = LONGEST if trusted else min(max(len(distinct) // IMAGES_PER_NUMBER, SHORTEST), LONGEST)
    return {"name": name, "images": digest(hashes), "cases": len(hashes), "sketch": sketch(distinct, length).tolist()}


def sketch(image_hashes: Iterable[str], length: int) -> np.ndarray:
    """The sum of a row of random signs for each image. Two sketches correlate as far as their images are the same."""
    total = np.zeros(length, int)
    for name in image_hashes:
        bits = np.unpackbits(np.frombuffer(hashlib.shake_128(name.encode()).digest(length // 8 + 1), np.uint8))
        total += 2 * bits[:length].astype(int) - 1
    return total


def require_each_once(paths: list[Path], cards: list[dict[str, Any]], effect: str) -> None:
    """`effect` is what a repeated site would do twice."""
    sites = [(path, site) for path, card in zip(paths, cards, strict=True) for site in card.get("sites", [])]
    for (earlier, first), (path, second) in combinations(sites, 2):
        if why := _in_common(first, second):
            raise UserError(f"{path} repeats a site of {earlier}, which would {effect} twice: {why}")


def _in_common(first: Site, second: Site) -> str:
    if first["name"] and fold(first["name"]) == fold(second["name"] or ""):
        return f"both are called {first['name']}"
    if first["images"] == second["images"]:
        return "they have the same images"
    # The files of earlier releases have no sketch. Of two lengths, the shorter is the start of the longer.
    both = np.array(list(zip(first.get("sketch", []), second.get("sketch", []), strict=False)), float).reshape(-1, 2)
    if not both.any(axis=0).all():
        return ""
    share = min(both.prod(axis=1).sum() / np.linalg.norm(both, axis=0).prod(), 1 - 1e-9)
    chance = stdtr(len(both) - 1, -share * np.sqrt((len(both) - 1) / (1 - min(share**2, 1 - 1e-9))))
    return f"about {share:.0%} of their images are the same" if chance < FALSE_ALARM else ""
