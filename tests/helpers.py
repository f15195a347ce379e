from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from fairtrial.cli.main import app
from fairtrial.config.merging import merge
from fairtrial.config.settings import parse
from fairtrial.training.job import Job
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.rows import blind
from fairtrial.trials.trial import Trial

ROOT = Path(__file__).parents[1]


def make_job(kind, cohort, shared, seed=0, keep=False, **changes):
    return Job(parse(kind, merge(shared, changes), "test"), seed, blind(cohort), "code", keep)


def trial_of(study, cohort, train, **further):
    vectors = getattr(study.run, "keywords", {}).get("vectors", {})  # those that the study was made with
    return Trial.of(study, train, cohort, vectors=vectors, **further)


def run_trial(study, cohort, folder, settings, arms, **train):
    """The trial's tables by name."""
    train = Train(**{"seeds": [0], **train}, settings=settings, arms=arms)
    execute(trial_of(study, cohort, train), folder / "runs", folder / "models", folder / "features")
    return {path.stem: pd.read_parquet(path) for path in (folder / "runs").glob("*.parquet")}


def scores_by_arm(tables):
    return {arm: rows.filter(like="score").to_numpy() for arm, rows in tables["predictions"].groupby("arm")}


def logged(tables, table, arm, name):
    rows = tables[table]
    return rows[(rows.arm == arm) & (rows.name == name)]


def fairtrial(*arguments):
    """Run a command in this process, and return what it prints."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
