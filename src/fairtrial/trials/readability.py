"""How well each attribute can be read from a model's features. A shortcut needs one that can.

A run only stores a sample of its features, so a new attribute trains nothing.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrial.storage.code import source_digest
from fairtrial.storage.digests import digest
from fairtrial.training.criteria import auc
from fairtrial.training.data import UNKNOWN, Data, Groups
from fairtrial.training.result import Result, find, load, stored

MOST_GROUPS = 20


def with_readability(result: Result, data: Data) -> Result:
    """Logs the validation AUC of a linear probe that learns each attribute from the training cases."""
    if not (sample := result.about.get("sampled_features")):
        return result
    # A teammate's run comes with its values, and without the features.
    known, log, values = result.about.get("readability", {}), result.log.without("attribute_auc"), {}
    for name in data.attributes:
        groups = data.groups(name)
        codes = [groups.codes[rows] for rows in data.sample]
        if not 2 <= len(groups.names) <= MOST_GROUPS or any((own == UNKNOWN).all() for own in codes):
            continue
        key = digest(sample, [own.tolist() for own in codes], source_digest(Path(__file__)))
        if key in known or find(sample, weights=True):
            area = values[key] = known[key] if key in known else _area(key, sample, codes, groups)
            log.mechanism(name, attribute_auc=np.nan if area is None else area)
    return replace(result, log=log, about=result.about | {"readability": values})


def _area(key: str, sample: str, codes: list[np.ndarray], groups: Groups) -> float | None:
    def compute() -> Result:
        from fairtrial.models.heads import probe
        from fairtrial.training.threads import threads

        features = load(sample, weights=True)
        assert features
        (train, learnt), (val, scored) = ((own[own != UNKNOWN], own != UNKNOWN) for own in codes)
        with threads(1):
            scores = probe(features.weights["train"][learnt], train, features.weights["val"][scored], len(groups.names))
        return Result(np.array([auc(val, scores)]))

    [area] = stored(key, compute, weights=False).scores
    return None if np.isnan(area) else float(area)  # JSON has no NaN
