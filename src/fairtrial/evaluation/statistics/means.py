"""The unweighted mean over findings. They share their resamples, so the mean has them too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import harmonic_mean

import numpy as np

from fairtrial.config.remarks import Remark, distinct, marked
from fairtrial.evaluation.rows import grouped
from fairtrial.evaluation.statistics.measures import Measure
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.resampled import mean_of
from fairtrial.evaluation.warnings import PARTIAL


def mean_quantities(quantities: Mapping[Key, Quantity], folds: Mapping[str, int]) -> dict[Key, Quantity]:
    """Each is over the findings that are large enough to be judged in its groups, or else over all that have a value.

    `folds` counts those that have cases of each finding. One that a fold lacks is left out.
    """
    whole, found = [one for one in quantities.values() if folds[one.key.finding] == max(folds.values())], {}
    for key, parts in grouped(whole, lambda one: one.key._replace(finding="")).items():
        defined = [one for one in parts if not one.undefined]
        kept = [one for one in defined if not one.too_small] or defined or parts
        names, weakest = [one.key.finding for one in kept], min(kept, key=lambda one: one.smallest)
        absent = ", ".join(marked("finding", name) for name in folds if name not in names)
        shared = [note for note in weakest.notes if all(note in one.notes for one in kept)]
        found[key] = replace(
            weakest,
            key=key,
            findings=tuple(names),
            members=max((one.members for one in kept), key=len),
            cases=max(one.cases for one in kept),
            subjects=max(one.subjects for one in kept),
            effective=harmonic_mean([one.effective for one in kept]),
            clusters=min(one.clusters for one in kept),
            notes=distinct([absent and Remark(PARTIAL, f"left out of the mean, as too rare here: {absent}"), *shared]),
        )
    return found


def mean_measure(parts: Sequence[Measure]) -> Measure:
    noises = [one.noise for one in parts if one.noise is not None]
    extremes = [end for one in parts for end in one.extremes or ()]
    return Measure(
        mean_of([one.values for one in parts]),
        min(one.calls for one in parts),
        np.mean(noises, axis=0) if noises else None,
        tuple(rates for one in parts for rates in one.rates),
        (min(extremes), max(extremes)) if extremes else None,
    )
