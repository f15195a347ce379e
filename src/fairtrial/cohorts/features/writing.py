"""Copy the cases' vectors into a cohort, as `decoding` does with images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts.array_files import keep_rows
from fairtrial.cohorts.cohort import DOUBTFUL, features_file, hash_column, image_hash, is_blank
from fairtrial.cohorts.features.files import FeatureFile
from fairtrial.cohorts.features.matching import place_column
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.storage.arrays import create_array
from fairtrial.storage.digests import digest


def write_all(cases: pd.DataFrame, files: Mapping[str, FeatureFile], out: Path, remarks: Remarks) -> pd.DataFrame:
    """Write the finite vectors in order. For each case: a hash of each, `image_hash` of all, and `unreadable`."""
    out.mkdir(parents=True, exist_ok=True)
    found = pd.DataFrame({"unreadable": ""}, cases.index)
    for name, file in files.items():
        places = cases[place_column(name)]
        hashes = found[hash_column(name)] = _copy(file, places, out / features_file(name))
        if (faulty := hashes == "").any():
            problem = f"{file.path} holds a value that is not finite at index " + places.astype(str)
            found.loc[faulty, "unreadable"] = cases["row"] + ": " + problem
        if zeros := is_blank(hashes, file.width).sum():
            remarks.append(Remark(DOUBTFUL, f"Doubtful features: {zeros:,} of {len(cases):,} in {name} are all zero."))
    if not (finite := (found["unreadable"] == "").to_numpy()).all():
        for name in files:
            keep_rows(out / features_file(name), finite)
    together = found[list(map(hash_column, files))].itertuples(index=False)
    return found.assign(image_hash=[digest(*hashes) for hashes in together])


def _copy(file: FeatureFile, places: pd.Series, target: Path) -> pd.Series:
    """Each case's hash, or "" if its vector is not finite. The file is read once, from start to end."""
    vectors, hashes = create_array(target, np.float32, (len(places), file.width)), np.full(len(places), "", object)
    wanted, start = places.to_numpy(), 0
    for batch in file.batches():
        rows = np.flatnonzero((start <= wanted) & (wanted < start + len(batch)))
        with np.errstate(over="ignore"):  # what is too large for 32 bits becomes infinite, and is refused
            values = batch[wanted[rows] - start].astype(np.float32) + np.float32(0)  # -0 is 0
        vectors[rows] = values
        hashes[rows] = [image_hash(vector) if np.isfinite(vector).all() else "" for vector in values]
        start += len(batch)
    vectors.flush()
    return pd.Series(hashes.tolist(), places.index)


def layout_of(file: FeatureFile) -> dict[str, Any]:
    """What a card keeps of a file, so that another can be told to hold other features."""
    return {"width": file.width, "columns": file.columns and digest(file.columns)}


def require_same_layout(name: str, trained: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if given["width"] != trained["width"]:
        raise UserError(f"{name} has {given['width']:,} values for each case, and training had {trained['width']:,}")
    if given["columns"] and trained["columns"] and given["columns"] != trained["columns"]:
        raise UserError(f"the columns of {name} have other names, or another order, than those in training")
