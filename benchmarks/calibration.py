"""How often does `judge` give a false verdict, and how often does its interval hold the truth?

Simulates studies whose truth is known in closed form, and prints Markdown tables.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, softmax, stdtrit

from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings

PATIENTS = 500  # each with one to three images
GROUP_SHARES = np.array([0.72, 0.20, 0.08])
CLASS_SHARES = {2: (0.6, 0.4), 4: (0.4, 0.3, 0.2, 0.1)}
PATIENT_SHARE = 0.7  # of every noise term, the part that a patient's images have in common
MEASURES = {
    "AUC": ("auc", "", ""),
    "accuracy": ("accuracy", "", ""),
    "TPR contrast": ("tpr", "group", "c - a"),
    "positive-rate contrast": ("positive_rate", "group", "c - a"),
    "TPR gap": ("tpr_gap", "group", ""),
    "worst AUC": ("worst_auc", "group", ""),
    "ES-AUC": ("es_auc", "group", ""),
}


@dataclass(frozen=True)
class Model:
    """A case's logit is unit normal noise, plus its group's separation if it is positive, minus the threshold."""

    separations: tuple[float, ...] = (1.3, 1.1, 0.8)
    threshold: float = 0.6


@dataclass(frozen=True)
class Scenario:
    arm: Model = Model()
    control: Model = Model()
    arm_noise: float = 0.09  # share of the noise that is an arm's own on every seed
    run_noise: float = 0.12  # share that is new in each run; the rest is common to all
    seed_spread: float = 0.055  # standard deviation of a run's separation, and of its threshold
    classes: int = 2
    seeds: int = 5


def truth(model: Model, spread: float) -> dict[str, float]:
    """Each measure's mean over new runs and new patients. Seeds move all groups together, so their order is fixed."""
    negatives, positives = CLASS_SHARES[2]
    separations = np.array(model.separations)
    auc = ndtr(separations / np.sqrt(2 + spread**2))
    tpr = ndtr((separations - model.threshold) / np.sqrt(1 + 2 * spread**2))
    fpr = ndtr(-model.threshold / np.sqrt(1 + spread**2))
    overall = GROUP_SHARES @ auc
    values = (
        overall,
        positives * GROUP_SHARES @ tpr + negatives * (1 - fpr),
        tpr[2] - tpr[0],
        positives * (tpr[2] - tpr[0]),
        np.ptp(tpr),
        auc.min(),
        overall / (1 + np.abs(auc - overall).sum()),  # to first order in the spread
    )
    return dict(zip(MEASURES, values, strict=True))


def _improved(gain: float) -> Model:
    """A model with most of the control's gap closed, and `gain` more AUC."""

    def model(shift: float) -> Model:
        return Model(tuple(np.array([1.3, 1.25, 1.2]) + shift))

    target = truth(Model(), Scenario.seed_spread)["AUC"] + gain
    return model(brentq(lambda shift: truth(model(shift), Scenario.seed_spread)["AUC"] - target, -1, 1))


_EQUAL = (1.2, 1.2, 1.2)
SCENARIOS = {
    "seed noise": Scenario(arm_noise=0, seed_spread=0.16),
    "case noise": Scenario(arm_noise=0.3, run_noise=0.08, seed_spread=0),
    "mixed": Scenario(),
    "threshold shift": Scenario(Model(_EQUAL, 1.2 - ndtri(0.95)), Model(_EQUAL, 1.2 - ndtri(0.6))),
    "multi-class": Scenario(classes=4),
    "reversed gap": Scenario(Model((0.9, 1.1, 1.3)), Model((1.3, 1.1, 0.9))),
    "effect": Scenario(arm=_improved(0.027)),
}
SCENARIOS["seed noise, 3 seeds"] = replace(SCENARIOS["seed noise"], seeds=3)


def simulate(scenario: Scenario, rng: np.random.Generator) -> pd.DataFrame:
    """The predictions table of one study."""
    patient = np.repeat(np.arange(PATIENTS), rng.integers(1, 4, PATIENTS))
    group = rng.choice(3, PATIENTS, p=GROUP_SHARES)[patient]
    label = rng.choice(scenario.classes, PATIENTS, p=CLASS_SHARES[scenario.classes])[patient]
    scored = np.arange(1, 2) if scenario.classes == 2 else np.arange(scenario.classes)

    def noise(share: float) -> np.ndarray:
        common = rng.normal(0, np.sqrt(share * PATIENT_SHARE), (PATIENTS, len(scored)))[patient]
        return common + rng.normal(0, np.sqrt(share * (1 - PATIENT_SHARE)), common.shape)

    shared, runs = noise(1 - scenario.arm_noise - scenario.run_noise), []
    for model in (scenario.arm, scenario.control):
        persistent = shared + noise(scenario.arm_noise)
        for _ in range(scenario.seeds):
            separation = np.array(model.separations)[group, None] + rng.normal(0, scenario.seed_spread)
            threshold = rng.normal(model.threshold, scenario.seed_spread, len(scored))
            runs.append(persistent + noise(scenario.run_noise) + separation * (label[:, None] == scored) - threshold)
    logits = np.concatenate(runs)
    if scenario.classes == 2:
        scores = {"score": ndtr(logits[:, 0])}
    else:
        scores = {f"score_{target}": column for target, column in enumerate(softmax(logits, axis=1).T)}
    run, case = np.divmod(np.arange(len(logits)), len(patient))
    columns = {"arm": np.where(run < scenario.seeds, "arm", "control"), "seed": run % scenario.seeds, "case": case}
    columns |= {"subject": patient[case], "label": label[case], "group": np.array(list("abc"))[group[case]]}
    return pd.DataFrame(columns | scores)


def study(name: str, studies: int, resamples: int) -> pd.DataFrame:
    """Per measure, the percentage of studies with each outcome, among those that got a verdict."""
    scenario = SCENARIOS[name]
    settings = JudgeSettings(
        contrasts={"group": ("c", "a")},
        compare=("arm:control",),
        metrics=tuple(metric for metric, _, _ in MEASURES.values()),
        resamples=resamples,
    )
    ours, theirs = (pd.Series(truth(model, scenario.seed_spread)) for model in (scenario.arm, scenario.control))
    keys, rows = ["metric", "attribute", "group"], []
    for number in range(studies):
        evaluation = judge(simulate(scenario, np.random.default_rng([*name.encode(), number])), settings)
        found = evaluation.comparisons.set_index(keys).loc[list(MEASURES.values())]
        own = evaluation.estimates.query("arm == 'arm'").set_index(keys).loc[list(MEASURES.values())]
        rows.append(found.assign(own_low=own.low, own_high=own.high, measure=list(MEASURES)))
    rows = pd.concat(rows).dropna(subset="p").set_index("measure")
    true_own, true = ours[rows.index].to_numpy(), (ours - theirs)[rows.index].to_numpy()
    halves = {
        "seeds only": rows.standard_error * np.sqrt(rows.seed_share) * stdtrit(scenario.seeds - 1, 0.975),
        "patients only": rows.standard_error * np.sqrt(1 - rows.seed_share) * ndtri(0.975),
    }
    outcomes = {
        "significant": rows.p < 0.05,  # every `better` and `worse`, and the wins that a guard withholds
        "better": rows.verdict == "better",
        "covered": rows.low.le(true) & rows.high.ge(true),
        "estimate covered": rows.own_low.le(true_own) & rows.own_high.ge(true_own),
    }
    for rival, half in halves.items():
        outcomes[f"significant, {rival}"] = rows.difference.abs() > half
        outcomes[f"covered, {rival}"] = (rows.difference - true).abs() <= half
    result = 100 * pd.DataFrame(outcomes).groupby("measure").mean().reindex(list(MEASURES))
    if scenario.classes > 2:  # equal arms differ by 0, but their own values have no closed form
        result["estimate covered"] = np.nan
    judged = 100 * rows.groupby("measure").size() / studies
    return result.assign(judged=judged, null=np.isclose(ours.abs(), theirs.abs()))


def _print(title: str, results: dict[str, pd.DataFrame], columns: list[str], null: bool | None = None) -> None:
    print(f"\n{title}\n\n| Scenario | {' | '.join(MEASURES)} |\n{'|---' * (len(MEASURES) + 1)}|")
    for name, result in results.items():
        cells = [
            " / ".join(f"{value:.1f}" for value in row[columns])
            if null in (None, row.null) and row[columns].notna().all()
            else ""
            for _, row in result.iterrows()
        ]
        if any(cells):
            print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--resamples", type=int, default=400)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    options = parser.parse_args()
    results = {name: study(name, options.studies, options.resamples) for name in options.scenario or SCENARIOS}
    significant, covered = (
        [name, f"{name}, seeds only", f"{name}, patients only"] for name in ("significant", "covered")
    )
    three = "%: fairtrial / t-test over seeds / bootstrap over patients"
    _print(f"False verdicts where neither arm is better, {three}", results, significant, null=True)
    _print(f"Power where one is, {three}", results, significant, null=False)
    _print("Verdicts of `better` where the arms differ, after the guards, %", results, ["better"], null=False)
    _print(f"Coverage of the difference, {three}", results, covered)
    _print("Coverage of one arm's estimate, %", results, ["estimate covered"])
    _print("Studies that got a verdict, %", results, ["judged"])


if __name__ == "__main__":
    main()
