"""Whether one cohort can serve as the external test of another: the same classes, and no shared image or subject."""

from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.cohorts import findings
from fairtrial.cohorts.cohort import GIVEN_ID, Cohort, hash_column, is_blank
from fairtrial.cohorts.features.writing import require_same_layout
from fairtrial.cohorts.images import copies
from fairtrial.config.errors import UserError, listed
from fairtrial.tables.ids import id_key
from fairtrial.tables.names import column_name, fold


def labelled_as(internal: Cohort, external: Cohort) -> Cohort:
    """The external cohort with the internal one's task."""
    if (internal.task == "findings") != (external.task == "findings"):
        raise UserError("it and the trial's own cohort must both have `findings`, or neither")
    card = external.card | {"task": internal.task, "classes": internal.classes, "cuts": internal.cuts}
    if internal.task != "findings":
        labels = _class_order(internal, external)[external.labels]
        return replace(external, cases=external.cases.assign(label=labels), card=card)
    marks = _same_findings(internal, external)
    if absent := [name for name in marks if (marks[name] == findings.UNKNOWN).all()]:
        card["remarks"] = [*card["remarks"], f"It has no labels of {', '.join(absent)}, so those are not tested on it."]
    cases = external.cases.assign(label=findings.as_labels(marks.to_numpy(), marks.index))
    return replace(external, cases=cases, card=card)


def _same_findings(internal: Cohort, external: Cohort) -> pd.DataFrame:
    """Its labels of the internal findings. One that it does not name is unknown, as nobody may have looked for it."""
    ours = {fold(column_name(name)): name for name in internal.classes}
    marks = external.marks().rename(columns=lambda name: ours.get(fold(column_name(name)), name))
    if marks.columns.intersection(internal.classes).empty:
        raise UserError(
            f"its findings are {', '.join(external.classes)}, but the models know {', '.join(internal.classes)}. "
            "Give them the same names in both tables"
        )
    return marks.reindex(columns=internal.classes, fill_value=findings.UNKNOWN)


def _class_order(internal: Cohort, external: Cohort) -> np.ndarray:
    """For each of the external cohort's classes, its index in the internal one."""
    ours, theirs = (list(map(fold, cohort.classes)) for cohort in (internal, external))
    if sorted(ours) != sorted(theirs):
        raise UserError(
            f"its classes are {', '.join(external.classes)}, but the models know {', '.join(internal.classes)}. "
            "Rename or merge them with that cohort's `classes`"
        )
    return np.array([ours.index(name) for name in theirs])


def require_same_features(internal: Cohort, external: Cohort) -> None:
    for name in (name for name in internal.features if name in external.features):
        require_same_layout(name, internal.card["features"][name], external.card["features"][name])


def require_apart(internal: Cohort, external: Cohort, *, own_ids: bool) -> None:
    ours, theirs = internal.cases, external.cases
    if both := (_equal_vectors if internal.features else _copies)(internal, external):
        named = [f"{theirs['case'].iloc[row]} is {ours['case'].iloc[other]} there" for row, other in both]
        problem = f"{len(both):,} of its {external.item}s are in the trial's own cohort too, or copies of them are:"
        fix = "Remove them from one of the two"
        if not internal.features:
            fix += ". If they only look alike, give the external cohort `copies: identical`"
        raise UserError(listed([problem, *named, fix]))
    if not own_ids and (shared := sorted(_ids(internal) & _ids(external))):
        raise UserError(
            f"{len(shared):,} of its subjects are in the trial's own cohort too, such as {shared[0]}. Remove them from "
            "one of the two. If the ids are equal only by chance, set `own_ids: true` for it under `external`"
        )


def _ids(cohort: Cohort) -> set[str]:
    """A case without an id goes by its file's name, and two folders may well hold the same names."""
    ids = cohort.cases[GIVEN_ID if GIVEN_ID in cohort.cases else "subject"]
    given = ids != cohort.cases["case"]
    return set(map(id_key, ids if cohort.unit != "image" and not given.any() else ids[given]))


def _equal_vectors(internal: Cohort, external: Cohort) -> list[tuple[int, int]]:
    """(external row, internal row)."""
    found: dict[int, int] = {}
    for name in (name for name in internal.features if name in external.features):
        ours, theirs = (cohort.cases[hash_column(name)] for cohort in (internal, external))
        known = {ours.iloc[row]: row for row in np.flatnonzero(~is_blank(ours, internal.features[name].shape[1]))}
        found |= {row: int(known[one]) for row, one in enumerate(theirs) if one in known}
    return sorted(found.items())


def _copies(internal: Cohort, external: Cohort) -> list[tuple[int, int]]:
    """(external row, internal row) of images that are the same, or copies."""
    known = {name: row for row, name in enumerate(internal.cases["image_hash"])}
    found = {row: known[name] for row, name in enumerate(external.cases["image_hash"]) if name in known}
    # A public data set has `identical` by default, which says nothing of its overlap with another.
    if external.card["source"] not in ("manifest", "folders") or external.card["settings"].get("copies") != "identical":
        found = dict(copies.pairs(_thumbnails(external), _thumbnails(internal)).tolist()) | found
    return sorted(found.items())


def _thumbnails(cohort: Cohort) -> np.ndarray:
    if cohort.thumbnails is not None:
        return cohort.thumbnails
    return np.stack([copies.thumbnail(Image.fromarray(image)) for image in cohort.images])
