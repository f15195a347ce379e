"""Estimate a trial's metrics and settle its claims."""

import json

import pandas as pd

from fairtrial.config import layout, params
from fairtrial.evaluation.inputs.epoch_chosen_on_test import with_test_selected
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.storage.run_records import read_record


def main(study: str, trial: str) -> None:
    settings, runs = params.resolved(f"judge_{study}", trial, "judge", JudgeSettings), layout.RUNS / study / trial
    cases = pd.read_parquet(runs / "splits.parquet")
    predictions, notes = with_test_selected(
        pd.read_parquet(runs / "predictions.parquet"), pd.read_parquet(runs / "epochs.parquet")
    )
    trained_on = set(cases.loc[cases["split"] == "train", "subject"])
    evaluation = judge(
        predictions,
        settings,
        pipeline=True,
        ordered=read_record(runs).get("task") == "grades",
        arm_notes=notes,
        training_subjects=trained_on,
        external=pd.read_parquet(runs / "external.parquet"),
        setups=json.loads((runs / "setups.json").read_bytes()),
        reservations=json.loads((runs / "reservations.json").read_bytes()),
        looks=params.resolved(f"judge_{study}", trial, "looks", dict[str, int]),
    )
    evaluation.write(layout.RESULTS / study / trial)
    for claim in evaluation.claims.itertuples():
        print(f"{claim.outcome}: {claim.statement}")
