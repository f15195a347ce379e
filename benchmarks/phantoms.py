"""Does a whole trial find what was planted in a phantom cohort, and nothing where nothing was?"""

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd
from timing import ROOT

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import params
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.storage import store
from fairtrial.studies.fairmoe.study import STUDY
from fairtrial.studies.fedmme.study import study
from fairtrial.text.embed import embed
from fairtrial.text.settings import Encoder
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.trial import Trial

DEMO = params.load(ROOT / "profiles/demo.yaml")
COHORTS = 10


def trial(phantoms: Phantoms, make: Callable[[Cohort], Any], train: Train, **judging: Any) -> Evaluation:
    folder = store.root() / "trial"
    generate(phantoms, folder)
    cohort = Cohort.read(folder)
    execute(Trial.of(make(cohort), train, cohort), folder, folder)
    return judge(pd.read_parquet(folder / "predictions.parquet"), JudgeSettings(**judging), pipeline=True)


def gap_found(seed: int, bias: float) -> bool:
    """Whether the interval of fine-tuned CLIP's AUC contrast between the tones leaves out 0."""
    settings = DEMO["fairmoe"]["lesions"]["train"]["settings"]
    settings = settings | {
        "train": {"epochs": 5, "batch_size": 32, "lr": 1e-3, "lr_schedule": "cosine"},
        "text": "prompts",
    }
    phantoms = Phantoms(subjects=1200, cases_per_subject=1, image_size=32, seed=seed, bias=bias)
    train = Train(seeds=[0, 1, 2], settings=settings, arms={"clip": {}})
    rows = trial(phantoms, lambda cohort: STUDY, train, attributes=["tone"]).estimates
    row = rows.query("metric == 'auc' and group == 'darker - lighter'").iloc[0]
    return row.high < 0 if bias else row.low * row.high > 0


def reports_win(seed: int, note_signal: float) -> bool:
    """Whether FedMME with the supplied notes is judged better than with the same notes shuffled."""
    encoder = Encoder(**DEMO["text"]["clinics"]["encoder"])
    phantoms = Phantoms(
        subjects=300, cases_per_subject=1, image_size=16, signal=1, bias=0, note_signal=note_signal, seed=seed
    )
    settings = {
        "partition": {"clients": 3, "alpha": 3.0},
        "backbone": {"name": "resnet10t", "width": 0.125},
        "train": {"epochs": 6, "batch_size": 16, "lr": 2e-3, "lr_schedule": "cosine"},
    }
    arms = {"fedmme": {"side": {"kind": "reports"}}, "shuffled": {"side": {"kind": "shuffled"}}}
    claim = {"statement": "", "comparisons": [{"arm": "fedmme", "control": "shuffled", "metric": "accuracy"}]}
    found = trial(
        phantoms,
        lambda cohort: study({"notes": embed(cohort.cases["note"].tolist(), encoder)}),
        Train(seeds=[0, 1, 2, 3, 4], settings=settings, arms=arms),
        attributes=[],
        claims={"reports": claim},
    )
    return found.claims.verdict.item() == "better"


if __name__ == "__main__":
    checks = {"gap": (gap_found, "bias", 0.6), "reports": (reports_win, "note_signal", 0.9)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=checks)
    for name in parser.parse_args().only or checks:
        check, setting, planted = checks[name]
        with store.temporary():
            for value in (planted, 0):
                count = sum(check(seed, value) for seed in range(COHORTS))
                print(f"{name}, {setting} {value}: found in {count} of {COHORTS} cohorts", flush=True)
