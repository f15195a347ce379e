"""What a trial's data are: the data card, the skin-tone groups and the reports."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from fairtrial.config import layout
from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting.data_card import class_names, concerns, counts
from fairtrial.reporting.frames import table, without_blank_columns
from fairtrial.reporting.html import Html, bullets, folded, fragment, join, nothing, tag
from fairtrial.reporting.methods_text import features_in_words
from fairtrial.reporting.trial import FinishedTrial
from fairtrial.reporting.units import worded
from fairtrial.reporting.words import interval
from fairtrial.storage.text_files import STATUSES, read_reports


def data_card(trial: FinishedTrial) -> Html:
    cohort, card = trial.cohort_as_split, trial.cohort.card
    inputs = (
        f"with the given features {features_in_words(cohort)}"
        if cohort.features
        else f"stored at {cohort.images.shape[1]} px"
    )
    facts = [f"Source: {card['source']}, {inputs}.", *map(str, cohort.remarks)]
    if not card["synthetic"]:
        facts += [f"The class {new['name']} is {', '.join(new['of'])}." for new in card["settings"]["classes"]]
    if cohort.task == "grades":
        facts.append(f"The grades are, in order: {'; '.join(trial.classes)}.")
    if len(card["classes"]) == 2 and cohort.task != "findings":
        facts.append(f"The positive class is {trial.classes[1]}.")
    facts += [f"Each case is tested once for each seed, in one of {trial.folds} folds."] if trial.folds else []
    warnings = [worded(text, trial.own_unit) for text in concerns(cohort, trial.names)]
    shown = counts(cohort, trial.names).rename(columns={"test subjects": worded("test subjects", trial.own_unit)})
    return fragment(bullets(facts), bullets(warnings, "warnings"), table(shown))


def skin_tone(trial: FinishedTrial) -> Html:
    """Who is in each tone group, and how far the estimators disagree."""
    cohort, cases = trial.cohort, trial.cohort.cases
    if "tone" not in cases:
        return nothing("This cohort has no skin tone.")
    groups = cases["tone"].replace("", "unknown").rename("tone")
    parts = [table((cohort.marks() == 1).groupby(groups).sum())]
    if "source" in cases:
        parts.append(table(pd.crosstab(groups, cases["source"].replace("", "unknown")).rename_axis(columns=None)))

    estimators = (cohort.card["settings"].get("tone") or {}).get("estimators", [])
    columns = {name: f"tone_{name}" if place else "tone" for place, name in enumerate(estimators)}
    rows = []
    for first, second in combinations(estimators, 2):
        both = cases.dropna(subset=[f"ita_{first}", f"ita_{second}"])
        one, other = both[f"ita_{first}"], both[f"ita_{second}"]
        agree = (both[columns[first]] == both[columns[second]]).mean()
        spearman = one.rank().corr(other.rank())
        rows.append([f"{first} and {second}", len(both), (one - other).abs().median(), spearman, agree])
    if rows:
        header = ["estimators", "cases", "median distance in degrees", "rank correlation", "share in the same group"]
        parts.append(table(pd.DataFrame(rows, columns=header)))
    return fragment(*parts)


def tone_sensitivity(trial: FinishedTrial) -> Html:
    """Each claimed comparison by tone, again with the groups of every other estimator."""
    rows = trial.evaluation.comparisons
    same = ["condition", "arm", "control", "metric", "group", "finding"]
    claimed = rows[(rows["claim"] != "") & (rows["attribute"] == "tone")]
    pairs = claimed.merge(rows[rows["attribute"].str.startswith("tone_")], on=same, suffixes=("", "_other"))
    if pairs.empty:
        return nothing("No claimed comparison is repeated with a second estimator of tone.")

    def said(suffix: str) -> list[str]:
        cells = pairs[[name + suffix for name in ("verdict", "gain", "gain_low", "gain_high")]].itertuples(index=False)
        return [f"{verdict}: a gain of {interval(gain, low, high, '+')}" for verdict, gain, low, high in cells]

    shown = pairs[["claim", *same[:4]]].assign(
        **{"by tone": said(""), "other": pairs["attribute_other"], "by the other": said("_other")},
        survives=np.where(pairs["verdict"] == pairs["verdict_other"], "yes", "no"),
    )
    for column, name in (("condition", trial.names.condition), ("arm", trial.names.arm), ("control", trial.names.arm)):
        shown[column] = shown[column].map(name)
    shown["metric"] = [METRICS[metric].name for metric in shown["metric"]]
    note = "The repeated comparisons are exploratory, and settle no claim."
    return fragment(table(without_blank_columns(shown)), tag("p", note, css="muted"))


def named_classes(texts: pd.Series, classes: list[str]) -> pd.Series:
    """The one class that each text names, or "" if it names none or several. `no opacity` does not name `opacity`."""
    names = {name.lower(): name for name in classes}
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?!\w)")
    found = texts.map(lambda text: set(pattern.findall(text.lower())))
    return found.map(lambda own: names[min(own)] if len(own) == 1 else "")


def reports(trial: FinishedTrial) -> Html:
    labels, side = class_names(trial.cohort), trial.cohort.images.shape[1]
    blocks: list[Html] = []
    origins = {
        "notes": "These reports were supplied with the cohort.",
        "planted": "These notes were made from the labels, as a positive control.",
    }
    for name, reporter in sorted(trial.text.get("reporters", {}).items()):
        made = read_reports(layout.REPORTS / trial.params["cohort"] / f"{name}.parquet")
        named = named_classes(made["text"], trial.cohort.classes)
        statuses = pd.crosstab(labels.rename("class"), made["status"]).reindex(columns=list(STATUSES), fill_value=0)
        facts = [
            origins.get(reporter["engine"]) or f"Prompt: {reporter['prompt']}",
            f"Distinct texts: {made['text'].nunique():,}, for {len(made):,} images of {side} px. "
            f"The commonest is that of {made['text'].value_counts().max():,} images.",
            f"{(named != '').mean():.1%} name exactly one class, and {(named == labels.astype(str)).mean():.1%} name "
            f"the right one. The commonest class has {labels.value_counts(normalize=True).max():.1%} of cases.",
        ]
        body = join([bullets(facts), table(statuses.rename_axis(columns=None))])
        blocks.append(folded(f"Reporter {name}", body, shown=not blocks))
    return fragment(*blocks) if blocks else nothing("This cohort has no reports.")


def against_majority(trial: FinishedTrial) -> Html:
    """Accuracy beside what always answering the commonest class would score."""
    test = trial.cases.query("split == 'test'")["label"]
    rows = trial.estimate_table.query("attribute == ''")
    rows = rows[rows["metric"].isin(["accuracy", "balanced_accuracy"])]
    wide = rows.pivot_table(index=["condition", "arm"], columns="metric", values="value", sort=False).reset_index()
    wide = wide.assign(majority_rate=test.value_counts(normalize=True).max(), balanced_chance=1 / test.nunique())
    return table(without_blank_columns(wide).rename(columns=lambda name: name.replace("_", " ")))
