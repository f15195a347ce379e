"""When a site's sums let single images be recognised. benchmarks/membership.py measures where these limits lie."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError

SUBJECTS_PER_FEATURE = 10  # in all
CELL_SUBJECTS_PER_FEATURE = 1  # in each cell that is not empty
ALONE = 0.99  # a leverage from which an image has a direction of X'X to itself
_REFUSAL = "single images could be recognised from these sums"
_TRUSTED = "If the receiver may hold your patients' data, pass --trusted"


def require_crowd(subjects: pd.Series, cells: pd.Series, width: int) -> None:
    """`cells` names each case's cell."""
    if (count := subjects.nunique()) < SUBJECTS_PER_FEATURE * width:
        raise UserError(
            f"{_REFUSAL}: {width:,} features need {SUBJECTS_PER_FEATURE * width:,} subjects, and there are {count:,}. "
            f"{_TRUSTED}. Or agree on fewer features, as with `moments: {{random_features: N}}` in the settings"
        )
    sizes = subjects.groupby(cells).nunique()
    if sizes.min() < (least := CELL_SUBJECTS_PER_FEATURE * width):
        raise UserError(
            f"{_REFUSAL}: {width:,} features need {least:,} subjects in each cell, and {sizes.idxmin()} has "
            f"{sizes.min():,}. {_TRUSTED}. Or leave such cells out, with `min_cell: {least}` in the settings"
        )


def require_none_alone(gram: np.ndarray, chunks: Iterable[np.ndarray], image_hashes: pd.Series) -> None:
    """In a crowd of any size, X'X gives away an image whose features no others add up to, as by a rare report."""
    inverse = np.linalg.pinv(gram, rcond=1e-12, hermitian=True)
    leverage = np.concatenate([((features @ inverse) * features).sum(axis=1) for features in chunks])
    if count := (pd.Series(leverage).groupby(image_hashes.to_numpy()).sum() > ALONE).sum():
        raise UserError(f"{_REFUSAL}: the features of {count:,} are unlike those of all others. {_TRUSTED}")
