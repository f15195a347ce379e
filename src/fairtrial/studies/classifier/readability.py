"""How well each attribute can be read from a model's features. A shortcut needs one that can."""

import numpy as np

from fairtrial.models.probe import probe
from fairtrial.storage.digests import digest
from fairtrial.studies.classifier.model import Model, StoredFeatures
from fairtrial.training.criteria import auc
from fairtrial.training.data import UNKNOWN
from fairtrial.training.log import Log
from fairtrial.training.result import Result

MOST_CASES = 1000  # of the training cases, and of the validation cases
MOST_GROUPS = 20


def log_readability(model: Model, log: Log) -> None:
    """The validation AUC of a linear probe that learns the attribute from the training cases."""
    data = model.job.data
    attributes = [name for name in data.attributes if 2 <= len(data.groups(name).names) <= MOST_GROUPS]
    if not attributes:
        return

    def compute() -> Result:
        train, val = (np.random.default_rng(0).permutation(rows)[:MOST_CASES] for rows in (data.train, data.val))
        learnt, held_out = (model.features(rows).cpu().numpy() for rows in (train, val))
        found = Log()
        for name in attributes:
            groups = data.groups(name)
            known, scored = groups.codes[train] != UNKNOWN, groups.codes[val] != UNKNOWN
            if known.any() and scored.any():
                scores = probe(learnt[known], groups.codes[train][known], held_out[scored], len(groups.names))
                found.mechanism(name, attribute_auc=auc(groups.codes[val][scored], scores))
        return Result(np.empty(0), found)

    if isinstance(model.backbone, StoredFeatures):  # the same for every arm and seed on these rows
        log.extend(model.job.once(digest(model.job.code, data.digest, model.backbone.encoder.key, "read"), compute).log)
    else:
        log.extend(compute().log)
