"""Keep copies of an image together as one subject, and a subject in one split."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import COPY_OF, SPLITS, SUBSET, hash_column, is_blank
from fairtrial.cohorts.decoding import PLAINNESS, Decode, each
from fairtrial.cohorts.features.files import FeatureFile
from fairtrial.cohorts.images import copies
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remark, Remarks

NAMED = 20  # sets of copies with different labels


def link_same_files(cases: pd.DataFrame, checksums: pd.Series, decode: Decode) -> pd.Series:
    """The subjects, merged where they share a file. An empty file, or a blank image, is nobody's."""
    _, first_rows, file_of, counts = np.unique(checksums, return_index=True, return_inverse=True, return_counts=True)
    shared = first_rows[counts > 1]
    decoded = each("decoding", decode, cases["file"].iloc[shared].tolist())
    shown = shared[[one.found.get("plainness", "flat") != "flat" for one in decoded]]
    rows = np.flatnonzero(np.isin(first_rows[file_of], shown))
    return linked(cases["subject"], np.column_stack([rows, first_rows[file_of][rows]]))


def with_copies_linked(cases: pd.DataFrame, thumbnails: np.ndarray | None, remarks: Remarks) -> pd.DataFrame:
    """Without `thumbnails`, only the same pixels are a copy. A flat image is none: it shows no patient."""
    _, first_rows, image_of = np.unique(cases["image_hash"], return_index=True, return_inverse=True)
    pairs = np.column_stack([np.arange(len(cases)), first_rows[image_of]])
    if thumbnails is not None:
        pairs = np.vstack([pairs, first_rows[copies.pairs(thumbnails[first_rows])]])
    flat = (cases[PLAINNESS] == "flat").to_numpy()
    return _with_pairs_linked(cases, pairs[~flat[pairs].any(axis=1)], remarks)


def with_equal_vectors_linked(cases: pd.DataFrame, files: Mapping[str, FeatureFile], remarks: Remarks) -> pd.DataFrame:
    """Two cases are copies if any of the files gives them one vector, which is not blank."""
    found = []
    for name, file in files.items():
        hashes = cases[hash_column(name)]
        _, first_rows, vector_of = np.unique(hashes, return_index=True, return_inverse=True)
        rows = np.flatnonzero(~is_blank(hashes, file.width))
        found.append(np.column_stack([rows, first_rows[vector_of][rows]]))
    return _with_pairs_linked(cases, np.vstack(found), remarks)


def _with_pairs_linked(cases: pd.DataFrame, pairs: np.ndarray, remarks: Remarks) -> pd.DataFrame:
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    cases = cases.assign(subject=linked(cases["subject"], pairs), **{COPY_OF: linked(cases["case"], pairs)})
    remarks += _with_different_labels(cases)
    return cases


def linked(names: pd.Series, pairs: np.ndarray) -> pd.Series:
    """Merge the names of each pair of rows, and so of each chain of pairs, under the first of them."""
    if not len(pairs):
        return names
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    codes, distinct = pd.factorize(names)
    links = coo_array((np.ones(len(pairs)), tuple(codes[pairs].T)), shape=(len(distinct), len(distinct)))
    return names.groupby(connected_components(links, directed=False)[1][codes]).transform("min")


def _with_different_labels(cases: pd.DataFrame) -> Iterator[Remark]:
    sets = cases[cases.groupby(COPY_OF)["label"].transform("nunique") > 1].groupby(COPY_OF)
    for _, (_, own) in zip(range(NAMED), sets, strict=False):
        examples = own.drop_duplicates("label")
        named = " and ".join(examples["case"] + " (" + examples["label"] + ")")
        yield Remark.local(f"Copies with different labels: {named}.")
    if len(sets) > NAMED:
        yield Remark.local(f"The column '{COPY_OF}' of the cohort's cases.parquet gives all sets of copies.")


def parted(cases: pd.DataFrame, remarks: Remarks, what: str = "image") -> np.ndarray:
    """Which cases have their subject in a later split. Without them, a given test set stays whole and nothing leaks."""
    place = cases["split"].map(SPLITS.index)
    earlier = place < place.groupby(cases["subject"]).transform("max")
    way_back = "`parted_subjects: keep` keeps them, with the leak"
    if emptied := [split for split in SPLITS if (own := earlier[cases["split"] == split]).any() and own.all()]:
        raise UserError(
            f"every {emptied[0]} case has its subject, or a copy of its {what}, in a later split too. "
            f"Give a split that keeps each subject whole, or none. {way_back}"
        )
    if earlier.any():
        text = f"{earlier.sum():,} training or validation cases were left out, as the given split has their subject"
        text = f"Subset: {text}, or a copy of their {what}, in a later split. {way_back}."
        why = "for training or validation, with their subject or a copy in a later split"
        remarks.append(Exclusion.of(earlier.sum(), why, text, SUBSET))
    return earlier.to_numpy()
