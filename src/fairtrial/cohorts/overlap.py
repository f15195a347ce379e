"""Whether one cohort can serve as the external test of another: the same classes, and no shared image or subject."""

import numpy as np
from PIL import Image

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.tables.names import fold

THUMBNAIL, DETAIL = 8, 24  # sides in pixels
SAME_DETAIL = 0.95  # the correlation of two images' edges, above which one is a copy of the other
BLOCK = 512


def class_order(internal: Cohort, external: Cohort) -> np.ndarray:
    """For each of the external cohort's classes, its index in the internal one."""
    ours, theirs = (list(map(fold, cohort.classes)) for cohort in (internal, external))
    if sorted(ours) != sorted(theirs):
        raise UserError(
            f"its classes are {', '.join(external.classes)}, but the models know {', '.join(internal.classes)}. "
            "Rename or merge them with that cohort's `classes`"
        )
    return np.array([ours.index(name) for name in theirs])


def require_apart(internal: Cohort, external: Cohort, *, own_ids: bool) -> None:
    ours, theirs = internal.cases, external.cases
    if copies := _copies(internal, external):
        first, second = theirs["case"].iloc[copies[0][0]], ours["case"].iloc[copies[0][1]]
        raise UserError(
            f"{len(copies):,} of its images are in the trial's own cohort too, such as {first}, which is {second} "
            "there. Remove them from one of the two"
        )
    # Without subject ids, a subject is a file's name, and two folders may well hold the same names.
    named = [cases.loc[cases["subject"] != cases["case"], "subject"].map(fold) for cases in (ours, theirs)]
    if not own_ids and (shared := sorted(set(named[0]) & set(named[1]))):
        raise UserError(
            f"{len(shared):,} of its subjects are in the trial's own cohort too, such as {shared[0]}. Remove them from "
            "one of the two. If the ids are equal only by chance, set `own_ids: true` for it under `external`"
        )


def _copies(internal: Cohort, external: Cohort) -> list[tuple[int, int]]:
    """(external row, internal row) of equal images, though one may have been resized or saved anew."""
    known = {name: row for row, name in enumerate(internal.cases["image_hash"])}
    ours, theirs = _thumbnails(internal), _thumbnails(external)
    lengths, found = np.square(ours).sum(1), []
    for start in range(0, len(theirs), BLOCK):
        nearest = (lengths - 2 * theirs[start : start + BLOCK] @ ours.T).argmin(1)
        for row, other in enumerate(nearest.tolist(), start):
            if (name := external.cases["image_hash"].iloc[row]) in known:
                found.append((row, known[name]))
            elif _edges(external.images[row]) @ _edges(internal.images[other]) > SAME_DETAIL:
                found.append((row, other))
    return found


def _thumbnails(cohort: Cohort) -> np.ndarray:
    small = [Image.fromarray(image).resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX) for image in cohort.images]
    return np.array(small, np.float32).reshape(len(small), -1) - 128


def _edges(image: np.ndarray) -> np.ndarray:
    """The steps between neighbouring pixels, as a vector of length 1.

    A step counts up to a few grey levels only: the bright rim that all fundus images share must not outweigh the rest.
    """
    grey = np.asarray(Image.fromarray(image).convert("F").resize((DETAIL, DETAIL), Image.Resampling.BOX))
    steps = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)]).clip(-2, 2)
    return steps / max(float(np.linalg.norm(steps)), 1e-6)
