"""How often is an outcome wrong if a trial is judged after 1, 2, 4 and 8 seeds, and stops at its first decision?

The arms are equal, so "better" must not hold. "No worse", with next to no margin, must neither hold nor be ruled out.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
from simulated_studies.patients import CrossValidated, FixedTest, Population, Ridge
from simulated_studies.settings import CONFIRMING_SEED

from fairtrial.evaluation.inputs.predictions import Condition, Predictions
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.verdicts.outcomes import HOLDS, OPEN, RULED_OUT

SEEDS = (1, 2, 4, 8)
_PATIENTS = Population(300, (0.5, 0.5))
_FOLDS = CrossValidated(population=_PATIENTS, separations=(1.6, 1.2))
SETTINGS = {
    "fixed split": FixedTest(population=Population(300)),
    "fixed split, heavy run noise": FixedTest(population=Population(300), arm_noise=0, seed_spread=0.16),
    "folds": replace(_FOLDS, arm=Ridge(kept=0.7), control=Ridge(kept=0.7)),
    "folds, heavy run noise": replace(_FOLDS, arm=Ridge(kept=0.3), control=Ridge(kept=0.3)),
}
CLAIMS = {"better": {}, "no_worse": {"expect": "no_worse", "margin": 1e-6}}
WRONG = [("better", HOLDS), ("no_worse", HOLDS), ("no_worse", RULED_OUT)]


def outcomes(name: str, studies: int, seed: int = 0, *, counted: bool = True) -> Counter:
    """How often each claim ended in each outcome. Unless looks are `counted`, each is judged like the first."""
    pair = {"arm": "arm", "control": "control", "metric": "auc"}
    claims = {claim: {"statement": claim, "comparisons": [pair | own]} for claim, own in CLAIMS.items()}
    settings, counts = JudgeSettings(claims=claims, resamples=256), Counter()
    for number in range(studies):
        rng = np.random.default_rng([seed, *name.encode(), number])
        split = replace(SETTINGS[name], seeds=SEEDS[-1]).study(rng).conditions[0].test
        ended = {}
        for look, seeds in enumerate(SEEDS):
            runs = {arm: dict(islice(own.items(), seeds)) for arm, own in split.runs.items()}
            so_far = Predictions([Condition("", replace(split, runs=runs, attributes={}), None, 0)], [], [])
            looks = dict.fromkeys(CLAIMS, look if counted else 0)
            found = judge(so_far, settings, pipeline=True, metrics=["auc"], looks=looks).claims
            ended = {row.claim: row.outcome for row in found.itertuples() if row.outcome != OPEN} | ended
        counts.update(ended.items())
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=CONFIRMING_SEED)
    parser.add_argument("--setting", action="append", choices=SETTINGS, metavar="NAME")
    parser.add_argument("--uncounted", action="store_true", help="Make no allowance for the earlier looks.")
    options = parser.parse_args()
    print(f"| Setting | {' | '.join(f'{claim}: {outcome}, %' for claim, outcome in WRONG)} |\n|---|---|---|---|")
    for name in options.setting or SETTINGS:
        counts = outcomes(name, options.studies, options.seed, counted=not options.uncounted)
        print(f"| {name} | {' | '.join(f'{100 * counts[one] / options.studies:.1f}' for one in WRONG)} |", flush=True)


if __name__ == "__main__":
    main()
