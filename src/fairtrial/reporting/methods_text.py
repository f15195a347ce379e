"""The sentences of the methods. They come from what was recorded, and never from what was planned."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from fairtrial.cohorts.cohort import COPY_OF, GREY_LEVELS, Cohort
from fairtrial.config.errors import counted, joined
from fairtrial.config.version import VERSION
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, grouped
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import finding_map, findings, groups, words
from fairtrial.reporting.effects import LEVEL, level_of
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.population import Population
from fairtrial.reporting.units import PLURALS, WITHOUT_IDS

NAMED_GROUPS = 12
FITS = {
    "pad": "padded with black to a square",
    "crop": "cut to its central square",
    "stretch": "stretched to a square",
}
DATA_SETS = {  # by reader
    "aptos": "APTOS 2019",
    "eyepacs": "EyePACS",
    "fairvlmed": "Harvard-FairVLMed",
    "fitzpatrick17k": "Fitzpatrick17k",
    "isic2019": "ISIC 2019",
    "milk10k": "MILK10k, of whose skin tones 0 (the darkest) to 5 we call 0 to 2 darker",
    "odir5k": "ODIR-5K",
    "rsna": "the RSNA Pneumonia Detection Challenge",
}
LIBRARIES = {"torch": "PyTorch", "numpy": "NumPy", "scipy": "SciPy"}
WELL_KNOWN = ("auc", "accuracy", "sensitivity", "specificity", "tpr", "fpr", "ppv", "npv", "mean")
COPIES = {
    "identical": "Images with the same pixels",
    "alike": "Copies of an image, also if they were resized, compressed anew, brightened or mirrored,",
}


def data(cohort: Cohort, population: Population, unit: str) -> Iterator[str]:
    card, side, kept = cohort.card, cohort.images.shape[1], population.kept
    if source := card["settings"].get("name") if card["source"] == "medmnist" else DATA_SETS.get(card["source"]):
        yield f"The data came from {source}."
    yield from left_out(population, cohort.item)
    classes = ", ".join(f"{count:,} with {words.quoted(name)}" for name, count in kept.labels.items())
    yield f"The cohort had {words.images_of(kept.cases, kept.subjects, unit, cohort.item)} ({classes})."
    if card["synthetic"]:
        yield f"The images were generated at {side} px."
        return
    if cohort.features:
        yield f"Each case came with the features {features_in_words(cohort)}, which were computed beforehand."
    else:
        yield f"Each image was {FITS[card['settings']['fit']]} and resized to {side} px."
        yield from (remark.text for remark in cohort.remarks if remark.kind == GREY_LEVELS)
    if tone := card["settings"].get("tone"):
        how = "supplied with the data" if tone["estimators"][0] == "supplied" else "estimated from the pixels"
        yield f"Skin tone was {how}."
    if COPY_OF in cohort.cases:
        copies = "Cases with equal features" if cohort.features else COPIES[card["settings"]["copies"]]
        if found := int(cohort.cases[COPY_OF].duplicated().sum()):
            fate = "counted as one" if unit in WITHOUT_IDS else f"were taken to be of one {unit}"
            yield f"{copies} {fate}, and {counted(found, cohort.item)} repeated another."
        else:
            yield f"A search for copies found no {cohort.item} that repeated another."


def left_out(population: Population, item: str) -> Iterator[str]:
    if population.left_out:
        reasons = joined([f"{count:,} {why}" for count, why in population.left_out])
        yield f"Of {population.offered:,} {item}s, we left out {reasons}."


def external(population: Population, item: str) -> Iterator[str]:
    for name, count in population.external.items():
        size = words.images_of(count.cases, count.subjects, count.unit, item)
        yield f"For external validation, the models and thresholds were applied unchanged to {name} ({size})."


def software(stamps: Sequence[Mapping[str, str]] = ()) -> Iterator[str]:
    """`stamps` say what each run was made with."""
    used = [
        f"{name} {' and '.join(own)}"
        for key, name in LIBRARIES.items()
        if (own := sorted({one[key] for one in stamps if key in one}))
    ]
    yield f"We used {joined([f'fairtrial {VERSION}', *used])}."


def features_in_words(cohort: Cohort) -> str:
    return joined([f"{name} ({vectors.shape[1]:,} values)" for name, vectors in cohort.features.items()])


def split(cases: pd.DataFrame, folds: int | None, seeds: int, unit: str, item: str) -> Iterator[str]:
    if folds:
        yield (
            f"We used {folds}-fold cross-validation with {counted(seeds, 'seed')}, each of which dealt the "
            f"{PLURALS[unit]} into folds anew. Each fold was tested by a model that was trained and validated on the "
            "others."
        )
        return
    sizes = cases["split"].value_counts()
    yield (
        f"The training, validation and test sets had {sizes.get('train', 0):,}, {sizes.get('val', 0):,} and "
        f"{sizes.get('test', 0):,} {item}s, and each model was trained with {counted(seeds, 'seed')}."
    )
    if unit not in WITHOUT_IDS and cases.groupby("subject")["split"].nunique().max() == 1:
        yield f"No {unit} was in more than one set."


def arms(runs: Mapping[tuple[str, str], Sequence[Sequence[str]]]) -> Iterator[str]:
    """`runs` has the sentences of each run, by condition and arm. What several arms share is said once."""
    told = {key: _over_runs(own) for key, own in runs.items()}
    conditions, names = (list(dict.fromkeys(key[place] for key in runs)) for place in (0, 1))
    yield f"We compared {len(names)} models: {joined(names)}." if names[1:] else f"We tested one model, {names[0]}."
    if conditions[1:]:
        yield f"Each was trained under the conditions {joined(conditions)}."
    every = dict.fromkeys(text for own in told.values() for text in own)
    by_scope = grouped(every, lambda text: tuple(key for key in told if text in told[key]))
    for keys, (first, *others) in sorted(by_scope.items(), key=lambda scope: -len(scope[0])):
        subject = _subject(keys, conditions, names)
        yield _with_subject(first, subject)
        for text in others:  # without a subject, it would be read as true of all
            is_clear = len(keys) == len(told) or text.startswith(("It ", "Its "))
            yield text if is_clear else _with_subject(text, subject)


def _subject(keys: Sequence[tuple[str, str]], conditions: list[str], names: list[str]) -> str:
    """These (condition, arm), in the singular."""
    own_conditions, own_names = (list(dict.fromkeys(key[place] for key in keys)) for place in (0, 1))
    if len(keys) < len(own_conditions) * len(own_names):
        return f"each of {joined([f'{arm} under {condition}' for condition, arm in keys])}"
    who = (
        own_names[0] if len(own_names) == 1 else "each model" if own_names == names else f"each of {joined(own_names)}"
    )
    return who if own_conditions == conditions else f"{who} under {joined(own_conditions)}"


def _with_subject(sentence: str, subject: str) -> str:
    """A run's sentences speak of `it`. The first of a passage must say who that is."""
    first, _, rest = sentence.partition(" ")
    if first == "It":
        return f"{words.capitalised(subject) if subject.startswith('each ') else f'The model {subject}'} {rest}"
    if first == "Its":
        return f"For {subject}, the {rest}"
    return f"For {subject}, {first.lower() if first == first.capitalize() else first} {rest}"


def _over_runs(runs: Sequence[Sequence[str]]) -> list[str]:
    """Runs differ where a sweep chose other settings, or a rule removed nothing."""
    counts = Counter(text for run in runs for text in dict.fromkeys(run))
    return [
        text if count == len(runs) else f"{text.removesuffix('.')} (in {count} of {len(runs)} runs)."
        for text, count in counts.items()
    ]


def evaluation(judged: Judged) -> Iterator[str]:
    """The test cases, their groups, the metrics and the operating points."""
    shown = groups.results(judged, list(dict.fromkeys([*judged.arms, *judged.table_arms])))
    first = [one for one in shown if (one.condition, one.arm) == (shown[0].condition, shown[0].arm)]
    who = "The models were" if judged.arms[1:] else "The model was"
    yield f"{who} judged {judged.view.activity}, on {judged.tested(first[0].cases, first[0].subjects)}."
    yield from _metrics(judged)
    for attribute in dict.fromkeys(one.attribute for one in first[1:]):
        own = [f"{one.group} ({one.cases:,})" for one in first if one.attribute == attribute]
        named = joined(own) if len(own) <= NAMED_GROUPS else f"{len(own)} in all"
        yield f"The groups of {attribute} were {named}."
    if any(one.group == UNKNOWN for one in first):
        yield "Cases of unknown group were left out of gaps."
    yield from _parts(judged)
    if judged.view.calls:
        yield groups.operating_points(judged, shown)
    if judged.judge.prevalence:
        yield f"Predictive values were reweighted to a prevalence of {100 * judged.judge.prevalence:g}%."
    if judged.judge.risk:
        yield f"Net benefit was taken at a risk threshold of {judged.judge.risk:g}."


def _metrics(judged: Judged) -> Iterator[str]:
    claimed = [base for row in judged.claimed for base in (*METRICS[row.metric].built_on, row.metric)]
    mapped = [judged.view.mapped] if finding_map.maps(judged) else []
    used = [key for key in dict.fromkeys([*groups.main_metrics(judged), *claimed, *mapped]) if key in judged.measured]
    yield f"We measured the {joined(list(dict.fromkeys(METRICS[key].name for key in used)))}."
    for key in (key for key in used if key not in WELL_KNOWN):
        yield f"The {METRICS[key].name} is {METRICS[key].meaning}."
    if judged.has_risks and any(len(one.test.classes) == 2 for one in judged.predictions.conditions):
        yield "Calibration and clinical use were shown by calibration and decision curves."


def sites(judged: Judged) -> Iterator[str]:
    if cluster := judged.judge.cluster:
        clusters = f"the values of {judged.names.column(cluster)}"
        yield f"Intervals allow for differences between {clusters}, so they hold for new ones."
    elif any(row.attribute == judged.names.column("site") for row in judged.estimates):
        yield "Results were taken for each site. Intervals are about these sites, and not about new ones."


def statistics(judged: Judged) -> Iterator[str]:
    """The intervals, and the claims with their margins."""
    yield from _intervals(judged, judged.page_conditions[0])
    yield from _claims(judged)


def _parts(judged: Judged) -> Iterator[str]:
    for parts in judged.view.parts:
        yield f"Results were taken for each {parts.noun} ({joined(parts.names)})."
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
        resampled = f"whole clusters (the values of {judged.names.column(judge.cluster)})"
    resamples = f"{judge.resamples:,} bootstrap resamples of {resampled}"
    if any(row.seeds > 1 for row in judged.estimates) or any(test.folds > 1 for test in judged.splits(condition)):
        yield (
            "Each metric was averaged over a model's training runs, of which identical ones counted once. Its 95% "
            f"confidence interval adds the variance over those runs to that over {resamples}."
        )
    else:
        yield f"Each 95% confidence interval came from the variance over {resamples}, with the models held fixed."
    if any(test.folds > 1 for test in judged.splits(condition)):
        yield (
            "Scores were ranked within folds. Folds share training cases, so intervals hold a further variance, which "
            "was estimated from the seeds."
        )
    if columns := list(dict.fromkeys(row.adjusted for row in judged.estimates if row.adjusted)):
        yield f"Adjusted contrasts were directly standardised over the strata of {joined(columns)}."


def _claims(judged: Judged) -> Iterator[str]:
    def size(row: Row) -> str:
        amount = words.margin(row) if pd.isna(row.margin_share) else words.share_of_gap(row)
        return f"{amount} for the {METRICS[row.metric].name}"

    margins = dict.fromkeys(size(row) for row in judged.claimed if words.margin(row))
    if margins:
        yield f"The margin, which is the smallest difference that matters, was {joined(list(margins))}."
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
