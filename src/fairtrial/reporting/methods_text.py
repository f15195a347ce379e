"""The sentences of a methods paragraph. They come from what was recorded, and never from what was planned."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from fairtrial.cohorts.cohort import COPY_OF, Cohort
from fairtrial.config.errors import counted
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import finding_map, findings, groups, words
from fairtrial.reporting.effects import LEVEL, level_of
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.units import PLURALS, WITHOUT_IDS

NAMED_GROUPS = 12
FITS = {
    "pad": "padded with black to a square",
    "crop": "cut to its central square",
    "stretch": "stretched to a square",
}
COPIES = {
    "identical": "Images with the same pixels",
    "alike": "Copies of an image, also if they were resized, compressed anew, brightened or mirrored,",
}


def data(cohort: Cohort, unit: str) -> Iterator[str]:
    card, side = cohort.card, cohort.images.shape[1]
    classes = "; ".join(f"{name}: {count:,}" for name, count in (cohort.marks() == 1).sum().items())
    source = card["settings"].get("dataset", card["source"])
    size = words.images_of(len(cohort.cases), cohort.cases["subject"].nunique(), unit, cohort.item)
    yield f"The data set \u201c{source}\u201d gave {size} ({classes})."
    if card["synthetic"]:
        yield f"The images were generated at {side} px."
        return
    if cohort.features:
        yield f"Each case came with the features {features_in_words(cohort)}, which were computed beforehand."
    else:
        yield from _preparation(card, side)
    if tone := card["settings"].get("tone"):
        how = "supplied with the data" if tone["estimators"][0] == "supplied" else "estimated from the pixels"
        yield f"Skin tone was {how}."
    if COPY_OF in cohort.cases:
        found = counted(int(cohort.cases[COPY_OF].duplicated().sum()), cohort.item)
        joined = "counted as one" if unit in WITHOUT_IDS else f"were taken to be of one {unit}"
        copies = "Cases with equal features" if cohort.features else COPIES[card["settings"]["copies"]]
        yield f"{copies} {joined}; {found} repeated another."


def features_in_words(cohort: Cohort) -> str:
    return words.joined([f"{name} ({vectors.shape[1]:,} values)" for name, vectors in cohort.features.items()])


def _preparation(card: Mapping[str, Any], side: int) -> Iterator[str]:
    grey = "by a DICOM file's own lookup table or window, or else by its range"
    if window := card["settings"].get("window"):
        grey = f"by a window of centre {window['center']:g} and width {window['width']:g}"
    yield f"Each image was decoded to 8-bit RGB, {FITS[card['settings']['fit']]} and resized to {side} px."
    yield f"Any grey values of more than 8 bits were mapped {grey}."


def split(cases: pd.DataFrame, folds: int | None, seeds: int, unit: str, item: str) -> Iterator[str]:
    if folds:
        yield (
            f"For each of {counted(seeds, 'seed')}, the {PLURALS[unit]} were dealt into {folds} folds. Each fold was "
            "tested by a model that was trained and validated on the others."
        )
        return
    sizes = cases["split"].value_counts()
    yield (
        f"There were {sizes.get('train', 0):,} training, {sizes.get('val', 0):,} validation and "
        f"{sizes.get('test', 0):,} test {item}s, and each arm was run with {counted(seeds, 'paired seed')}."
    )
    if unit not in WITHOUT_IDS and cases.groupby("subject")["split"].nunique().max() == 1:
        yield f"No {unit} id was in more than one split."


def arms(runs: Mapping[tuple[str, str], Sequence[Sequence[str]]]) -> Iterator[str]:
    """`runs` has the sentences of each run, by condition and arm. What several arms share is said once."""
    told = {key: _over_runs(own) for key, own in runs.items()}
    conditions, names = (list(dict.fromkeys(key[place] for key in runs)) for place in (0, 1))
    yield f"The {'arms were' if names[1:] else 'arm was'} {words.joined(names)}."
    scopes = {"For every arm" if names[1:] else f"For the arm {names[0]}": list(runs)}
    if conditions[1:]:
        yield f"Each was run under the conditions {words.joined(conditions)}."
        scopes |= {f"Under {name}": [key for key in runs if key[0] == name] for name in conditions}
    scopes |= {f"The arm {name}": [key for key in runs if key[1] == name] for name in names}
    scopes |= {f"The arm {arm} under {condition}": [(condition, arm)] for condition, arm in runs}
    for heading, keys in scopes.items():
        if shared := [text for text in told[keys[0]] if all(text in told[key] for key in keys)]:
            yield f"{heading}: {' '.join(shared)}"
            told |= {key: [text for text in told[key] if text not in shared] for key in keys}


def _over_runs(runs: Sequence[Sequence[str]]) -> list[str]:
    """Runs differ where a sweep chose other settings, or a rule removed nothing."""
    counts = Counter(text for run in runs for text in dict.fromkeys(run))
    return [
        text if count == len(runs) else f"{text.removesuffix('.')} (in {count} of {len(runs)} runs)."
        for text, count in counts.items()
    ]


def judging(judged: Judged) -> Iterator[str]:
    """The groups, the operating points, the claims with their margins, and the statistics."""
    shown = groups.results(judged, list(dict.fromkeys([*judged.arms, *judged.table_arms])))
    first = [one for one in shown if (one.condition, one.arm) == (shown[0].condition, shown[0].arm)]
    yield f"The test cases were {judged.tested(first[0].cases, first[0].subjects)}."
    for attribute in dict.fromkeys(one.attribute for one in first[1:]):
        own = [f"{one.group} ({one.subjects:,})" for one in first if one.attribute == attribute]
        named = words.joined(own) if len(own) <= NAMED_GROUPS else f"{len(own)} in all"
        yield f"By {attribute}, the groups were {named}."
    if any(one.group == UNKNOWN for one in first):
        yield "Cases of unknown group were left out of gaps."
    yield from _parts(judged)
    if judged.view.calls:
        yield groups.operating_points(judged, shown)
    if judged.judge.posthoc:
        yield f"Further thresholds for {words.joined(judged.judge.posthoc)} were fitted on validation cases."
    if judged.judge.prevalence:
        yield f"Predictive values were reweighted to a prevalence of {100 * judged.judge.prevalence:g}%."
    if judged.judge.risk:
        yield f"Net benefit was taken at a risk threshold of {judged.judge.risk:g}."
    yield from _intervals(judged, first[0].condition)
    yield from _claims(judged)


def _parts(judged: Judged) -> Iterator[str]:
    for parts in judged.view.parts:
        yield f"Results were taken for each {parts.noun} ({words.joined(parts.names)})."
        yield findings.EXPLAINED[parts.noun]
    if judged.view.averages_findings:
        yield "The whole result is their unweighted mean, whose interval comes from the same resamples for all."
    if judged.ranked:
        yield "A rank's interval comes from testing that model against each other one, with Holm's correction."
    if finding_map.maps(judged):
        metric = METRICS[judged.view.mapped].name
        yield f"Each model's contrasts between groups in the {metric} were corrected together by Holm's method."


def _intervals(judged: Judged, condition: str) -> Iterator[str]:
    judge, resampled = judged.judge, f"the test {PLURALS[judged.unit]}"
    if judge.cluster:
        resampled = f"whole clusters (the values of {judge.cluster})"
    yield (
        f"Metrics were computed on each model's test {PLURALS[judged.scored]} and averaged over its training runs, of "
        f"which identical ones counted once. A 95% interval adds any variance over runs to that over "
        f"{judge.resamples:,} bootstrap resamples of {resampled}, with Cochran and Cox's t."
    )
    if any(test.folds > 1 for test in judged.splits(condition)):
        yield (
            "Scores were ranked within folds. Folds share training cases, so intervals hold a further variance, which "
            "was estimated from the seeds."
        )
    if columns := list(dict.fromkeys(row.adjusted for row in judged.estimates if row.adjusted)):
        yield f"Adjusted contrasts were directly standardised over the strata of {words.joined(columns)}."


def _claims(judged: Judged) -> Iterator[str]:
    def size(row: Row) -> str:
        amount = words.margin(row) if pd.isna(row.margin_share) else words.share_of_gap(row)
        return f"{amount} for the {METRICS[row.metric].name}"

    margins = dict.fromkeys(size(row) for row in judged.claimed if words.margin(row))
    if margins:
        yield f"The margin, which is the smallest difference that matters, was {words.joined(list(margins))}."
    if not judged.claims:
        return
    levels = [f"{100 * level:.3g}%" for level in sorted(set(map(level_of, judged.claimed)), reverse=True)]
    tested = "Differences were tested two-sidedly, and margins one-sidedly," if margins else "Tests were two-sided,"
    yield f"{tested} at {' or '.join(levels)}."
    if min(map(level_of, judged.claimed)) < LEVEL:
        yield "A level under 5% allows for earlier looks at that claim with fewer seeds."
    if len(judged.claims) > 1:
        yield "Each claim was judged alone; p-values with Holm's correction over the claims are given as well."
    if any(len(claim.comparisons) > 1 for claim in judged.claims):
        yield (
            "A claim held only if all its comparisons did (an intersection-union test), and one of them ruled it out "
            "only after Holm's correction within the claim."
        )
    if any(row.claim == POSITIVE_CONTROL for row in judged.claimed):
        yield "No claim could be ruled out for want of a gain unless the positive control held."
