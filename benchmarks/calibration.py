"""How often is an outcome wrong, and how often does an interval hold the truth?

Each claim is made at its boundary: its margin or target is the true value, so every decision is a wrong one.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtr
from scipy.stats import rankdata
from simulated_studies import ARMS, SETTINGS, FixedTest

from fairtrial.evaluation.inputs.predictions import Condition, Split
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.verdicts.assessment import Request
from fairtrial.evaluation.verdicts.comparisons import compare
from fairtrial.evaluation.verdicts.decisions import conclude
from fairtrial.evaluation.verdicts.measured import measure_condition
from fairtrial.evaluation.verdicts.outcomes import overall

GROUPED = ("eod", "es_auc", "worst_cell", "tpr_gap", "worst_auc")
MEASURES = ("AUC", "sensitivity", "contrast", *GROUPED)
FOUR = ("AUC", "sensitivity", "contrast", "worst_cell")  # one claim's comparisons
EQUAL = 1e-6


def orh_p(split: Split, measure: str) -> Callable[[float], float]:
    """The Obuchowski-Rockette-Hillis test, with seeds as readers and DeLong's covariances by patient.

    It gives the two-sided p-value of a difference.
    """
    positive, influences, values = split.labels == 1, [], []
    for run in (run for arm in ARMS for run in split.runs[arm].values()):
        influence = np.zeros(len(positive))
        if measure == "AUC":
            ranks = rankdata(run.scores[0])
            beaten = (ranks[positive] - rankdata(ranks[positive])) / (~positive).sum()
            beating = 1 - (ranks[~positive] - rankdata(ranks[~positive])) / positive.sum()
            influence[~positive] = (beating - beating.mean()) / len(beating)
        else:
            beaten = run.predictions[positive]
        influence[positive] = (beaten - beaten.mean()) / len(beaten)
        influences.append(np.bincount(split.subjects, influence))
        values.append(beaten.mean())
    differences, by_patient = (np.subtract(*np.split(np.array(one), 2)) for one in (values, influences))
    seeds, covariance = len(differences), by_patient @ by_patient.T
    between = (covariance.sum() - covariance.trace()) / (seeds * (seeds - 1))
    over_seeds = max(differences.var(ddof=1) / seeds, 1e-18)
    variance = over_seeds + max(between, 0)
    df = (seeds - 1) * (variance / over_seeds) ** 2
    return lambda true: 2 * stdtr(df, -abs(differences.mean() - true) / variance**0.5)


def one_study(
    split: Split, truth: dict[str, dict[str, float]], resamples: int, measures: Sequence[str]
) -> Iterator[tuple[str, str, bool]]:
    """(measure, event, whether it happened)."""
    last = split.attributes["group"].groups[-2]
    keys = {
        "AUC": Key("auc"),
        "sensitivity": Key("sensitivity"),
        "contrast": Key("sensitivity", "group", f"{last} - 0"),
    }
    keys |= {name: Key(name, "group") for name in GROUPED}
    keys = {name: keys[name] for name in measures}
    settings = JudgeSettings(contrasts={"group": (last, "0")}, resamples=resamples)
    metrics, four = {key.metric for key in keys.values()}, []
    measured = measure_condition([Condition("", split, None, 0)], settings, {}, {}, metrics)

    def judged(*requests: Request) -> list[dict]:
        return conclude([compare(measured, request, pipeline=True) for request in requests])

    for name, key in keys.items():
        ours, theirs = (truth[arm][name] for arm in ARMS)
        gain = abs(theirs) - abs(ours) if name == "contrast" else METRICS[key.metric].direction * (ours - theirs)
        winner, loser = ARMS if gain >= 0 else ARMS[::-1]
        margin = abs(gain) if abs(gain) > EQUAL else None
        better = Request("c", winner, loser, key, margin)
        four += [better] if name in FOUR else []
        claims = {"better": better}
        if margin:
            claims["no_worse"] = Request("c", loser, winner, key, margin, "no_worse")
            claims["equivalent"] = Request("c", winner, loser, key, margin, "equivalent")
        if len(split.classes) == 2 and name != "contrast" and not METRICS[key.metric].is_gap:
            claims["target"] = Request("c", "arm", "", key, None, "better", ours)
        elif len(split.classes) == 2:
            claims["target"] = Request("c", "arm", "", key, max(abs(ours), EQUAL), "equivalent")
        rows = {expect: judged(request)[0] for expect, request in claims.items()}
        for expect, row in rows.items():
            yield name, f"wrong: {expect} ruled out", row["outcome"] == "ruled_out"
            if expect != "better" or not margin:  # a true gain makes `holds` right
                yield name, f"wrong: {expect} holds", row["outcome"] == "holds"
        yield name, "judged", (row := rows["better"])["p"] is not None
        if row["p"] is not None:
            yield (
                name,
                "covered: difference",
                row["low"] - EQUAL <= truth[winner][name] - truth[loser][name] <= row["high"] + EQUAL,
            )
            yield name, "significant", row["p"] < 0.05
        if (own := rows.get("target")) and own["p"] is not None:
            yield name, "covered: one arm", own["low"] - EQUAL <= ours - own["control_value"] <= own["high"] + EQUAL
        if name in ("AUC", "sensitivity") and split.folds == 1 and len(split.classes) == 2:
            p = orh_p(split, name)
            yield name, "significant by ORH", p(0) < 0.05
            yield name, "missed by ORH", p(ours - theirs) < 0.05
    if len(four) == len(FOUR):
        yield "four comparisons", "wrong: ruled out", overall([row["outcome"] for row in judged(*four)]) == "ruled_out"


def study(name: str, studies: int, resamples: int, measures: Sequence[str] = MEASURES) -> pd.DataFrame:
    """The percentage of studies with each event, by measure."""
    setting, events = SETTINGS[name], defaultdict(list)
    truth = setting.truth() if isinstance(setting, FixedTest) else setting.truth(max(studies, 300))
    for number in range(studies):
        split = setting.study(np.random.default_rng([*name.encode(), number]))
        for measure, event, happened in one_study(split, truth, resamples, measures):
            events[measure, event].append(happened)
    rates = pd.Series({key: 100 * np.mean(own) for key, own in events.items()}).unstack()
    rates = rates.reindex([*MEASURES, "four comparisons"])
    return rates.assign(
        wrong=rates.filter(like="wrong:").max(axis=1), covered=rates.filter(like="covered:").min(axis=1)
    )


def _print(title: str, results: dict[str, pd.DataFrame], columns: list[str]) -> None:
    cells = {
        name: rates[columns].dropna().map("{:.1f}".format).agg(" / ".join, axis=1)
        for name, rates in results.items()
        if set(columns) <= set(rates)
    }
    table = pd.DataFrame(cells).T
    table = table[[name for name in (*MEASURES, "four comparisons") if name in table]].fillna("")
    print(f"\n{title}\n\n| Setting | {' | '.join(table)} |\n{'|---' * (table.shape[1] + 1)}|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(row)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--resamples", type=int, default=256)
    parser.add_argument("--setting", action="append", choices=SETTINGS)
    parser.add_argument("--measure", action="append", choices=MEASURES)
    parser.add_argument("--every-event", action="store_true", help="Print each kind of error apart.")
    options, results = parser.parse_args(), {}
    for name in options.setting or SETTINGS:
        results[name] = study(name, options.studies, options.resamples, options.measure or MEASURES)
        if options.every_event:
            print(f"\n{name}\n{results[name].T.round(1).to_string()}", flush=True)
    _print("The commonest wrong outcome, %", results, ["wrong"])
    _print("The lower coverage, of the difference or of one arm's value, %", results, ["covered"])
    _print("A significant difference, %: fairtrial / ORH", results, ["significant", "significant by ORH"])
    _print("ORH's interval misses the true difference, %", results, ["missed by ORH"])
    _print("Studies with groups large enough for a verdict, %", results, ["judged"])


if __name__ == "__main__":
    main()
