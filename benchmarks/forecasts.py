"""Does the forecast for an open claim come true? A new study of the size that it names should decide four in five."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from simulated_studies.patients import CrossValidated, FixedTest, Model, Population, Ridge
from simulated_studies.settings import CONFIRMING_SEED

from fairtrial.evaluation.inputs.predictions import Predictions
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.verdicts.outcomes import OPEN

_PATIENTS = Population(300, (0.5, 0.5))
_AUC = {"metric": "auc", "margin": 0.02}


def _fixed(separations: tuple[float, float], **options: float) -> FixedTest:
    return FixedTest(Model(separations), Model((1.3, 0.8)), _PATIENTS, **options)


_FOLDS = CrossValidated(population=_PATIENTS, separations=(1.6, 1.2), seeds=1)
SETTINGS = {
    "no gain, 5 seeds": (_fixed((1.3, 0.8)), _AUC),
    "half the margin, 5 seeds": (_fixed((1.35, 0.85)), _AUC),
    "the margin, 5 seeds": (_fixed((1.4, 0.9)), _AUC),
    "no gain, one run": (_fixed((1.3, 0.8), seeds=1, seed_spread=0), _AUC),
    "only run noise, 5 seeds": (_fixed((1.4, 0.9), arm_noise=0, seed_spread=0.16), _AUC),
    "no worse, 5 seeds": (_fixed((1.3, 0.8)), _AUC | {"expect": "no_worse"}),
    "a gap halved, 5 seeds": (_fixed((1.3, 1.05)), {"metric": "positive_auc_gap", "margin": 0.05}),
    "folds, a gain": (replace(_FOLDS, control=Ridge(17)), _AUC),
    "folds, no gain, run noise": (replace(_FOLDS, arm=Ridge(kept=0.7), control=Ridge(kept=0.7)), _AUC),
}


def outcomes(name: str, studies: int, seed: int = 0, largest: int = 100) -> Counter:
    """A forecast is tried if its study is at most `largest` times the first, as larger ones take long."""
    (generator, comparison), counts = SETTINGS[name], Counter()
    claim = {"statement": name, "comparisons": [{"arm": "arm", "control": "control", **comparison}]}
    settings = JudgeSettings(claims={"claim": claim}, resamples=256)

    def judged(own: FixedTest | CrossValidated, rng: np.random.Generator, looks: int) -> pd.Series:
        predictions = Predictions(own.study(rng).conditions, [], [])
        metrics, trial = [comparison["metric"]], generator.seeds > 1 or isinstance(generator, CrossValidated)
        found = judge(predictions, settings, pipeline=trial, metrics=metrics, looks={"claim": looks})
        return found.comparisons.iloc[0]

    for number in range(studies):
        rng = np.random.default_rng([seed, *name.encode(), number])
        if (first := judged(generator, rng, looks=0)).outcome != OPEN:
            continue
        counts["open"] += 1
        if pd.isna(first.times_subjects):
            continue
        counts["with a forecast"] += 1
        subjects, runs = int(first.times_subjects), int(first.times_runs)
        if subjects * runs <= largest:
            population = replace(generator.population, patients=subjects * generator.population.patients)
            larger = replace(generator, population=population, seeds=runs * generator.seeds)
            counts["tried"] += 1
            counts["decided"] += judged(larger, rng, looks=int(runs > 1)).outcome != OPEN  # added seeds cost a look
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=CONFIRMING_SEED)
    parser.add_argument("--setting", action="append", choices=SETTINGS, metavar="NAME")
    parser.add_argument("--largest", type=int, default=100, help="Try no study over so many times the first.")
    options = parser.parse_args()
    print("| True gain and design | Open | With a forecast | Tried | Decided, % |\n|---|---|---|---|---|")
    for name in options.setting or SETTINGS:
        counts = outcomes(name, options.studies, options.seed, options.largest)
        decided = f"{100 * counts['decided'] / counts['tried']:.0f}" if counts["tried"] else ""
        print(
            f"| {name} | {counts['open']} | {counts['with a forecast']} | {counts['tried']} | {decided} |", flush=True
        )


if __name__ == "__main__":
    main()
