"""A trial's outputs. Only here, after all training, do scores meet test labels.

The outputs carry each run's store key, so `store_runs` can refill a teammate's store from them.
"""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.images.preparation import Preparation, for_card
from fairtrial.storage.model_files import read_model, read_model_card, save_model
from fairtrial.storage.run_records import read_record, write_record
from fairtrial.training import targets
from fairtrial.training.data import Data
from fairtrial.training.description import Description
from fairtrial.training.log import SCHEMAS, Log
from fairtrial.training.result import Result, stored
from fairtrial.training.settings import Arm
from fairtrial.training.user_files import method_files
from fairtrial.trials.prediction_rows import prediction_rows
from fairtrial.trials.rows import Rows, features_of
from fairtrial.trials.scores import by_name, class_names, score_columns, score_matrix

TABLE_RULES = ("positive", "classes", "findings", "repeated_images", "blank_labels", "uncertain_labels", "bins")


@dataclass(frozen=True)
class FinishedRun:
    condition: str
    arm: str
    seed: int
    key: str
    result: Result
    description: Description
    fold: int | None = None
    data: Data | None = None  # its rows, unless it was read from the outputs

    @property
    def ids(self) -> dict[str, Any]:
        return {
            "condition": self.condition,
            "arm": self.arm,
            "seed": self.seed,
            **({} if self.fold is None else {"fold": self.fold}),
        }

    @property
    def model_file(self) -> str:
        return ".".join(filter(None, [self.condition, self.arm, f"seed{self.seed}", "safetensors"]))


def labelled(table: pd.DataFrame, run: FinishedRun) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(run.ids, table.index), table], axis=1)


def predictions_of(run: FinishedRun, cohort: Cohort, data: Data) -> pd.DataFrame:
    rows, rule = prediction_rows(cohort, data, run.result), run.result.about.get("settings", {}).get("threshold")
    if isinstance(rule, dict):
        [(metric, target)] = rule.items()
        rule = f"{metric}:{target:.10f}".rstrip("0").removesuffix(".")
    # With the rule by which val cases set the threshold, the judge can set one for subjects.
    return labelled(rows.assign(threshold_rule=rule) if isinstance(rule, str) else rows, run)


def write_external(folder: Path, tables: list[pd.DataFrame], cohorts: dict[str, Any]) -> None:
    """Both files are written even if they are empty, since DVC expects them."""
    table = (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"external_cohort": pd.Series(dtype="str")})
    )
    table.to_parquet(folder / "external.parquet", index=False)
    (folder / "external.json").write_text(json.dumps(cohorts, indent=1) + "\n")


def write_runs(
    folder: Path, runs: list[FinishedRun], finals: list[FinishedRun], cohort: Cohort, rows: Rows, **digests: str
) -> None:
    """`finals` are the models that were saved after a cross-validation. They scored only their validation cases."""
    tables: dict[str, list[pd.DataFrame]] = {name: [] for name in ("predictions", "epochs", *SCHEMAS)}
    target = targets.target_of(cohort.card)
    for run in runs:
        result = run.result
        assert run.data
        cases = cohort.cases[["case"]].iloc[run.data.scored].reset_index(drop=True)
        tables["predictions"].append(predictions_of(run, cohort, run.data))
        if not target.EXCLUSIVE:  # the predictions lack the scores of unknown labels, which a teammate's store needs
            tables.setdefault("scores", []).append(labelled(cases.assign(**by_name(result.scores, target.names)), run))
        for epoch, values in enumerate([] if result.epoch_scores is None else result.epoch_scores, 1):
            scores = score_columns(values, None, cohort.classes)
            tables["epochs"].append(labelled(cases.assign(epoch=epoch, **scores), run))
        for name, table in result.log.tables().items():
            tables[name].append(labelled(table, run))

    folder.mkdir(parents=True, exist_ok=True)
    for name, parts in tables.items():
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(runs[0].ids))
        table = table.astype({"condition": "str", "arm": "str", "seed": "int64"})
        table.to_parquet(folder / f"{name}.parquet", index=False)
    splits = cohort.cases[["case", "subject"]].assign(split=rows.splits(len(cohort.cases)).tolist())
    splits.to_parquet(folder / "splits.parquet", index=False)
    setups: dict[str, dict[str, dict[str, str]]] = {}
    for run in runs:
        setups.setdefault(run.condition, {}).setdefault(run.arm, run.description.setup)
    (folder / "setups.json").write_text(json.dumps(setups, indent=1) + "\n")
    (folder / "reservations.json").write_text(json.dumps(reservations(runs), indent=1) + "\n")
    saved = [_entry(run) | {"scores": run.result.scores.tolist()} for run in finals]
    write_record(folder, {**targets.for_card(target), **digests, "runs": list(map(_entry, runs)), "finals": saved})


def _entry(run: FinishedRun) -> dict[str, Any]:
    about = {"made_with": run.result.made_with, "about": run.result.about, "description": asdict(run.description)}
    return {**run.ids, "key": run.key, **about}


def reservations(runs: list[FinishedRun]) -> dict[str, dict[str, list[str]]]:
    """By condition and arm, those that at least half of the arm's runs have."""
    totals = Counter((run.condition, run.arm) for run in runs)
    counts = Counter((run.condition, run.arm, text) for run in runs for text in run.description.reservations)
    found: dict[str, dict[str, list[str]]] = {}
    for (condition, arm, text), count in counts.items():
        total = totals[condition, arm]
        if 2 * count >= total:
            share = f", in {count} of {total} runs" if count < total else ""
            found.setdefault(condition, {}).setdefault(arm, []).append(text + share)
    return found


def read_runs(folder: Path, models: Path) -> Iterator[FinishedRun]:
    """The inverse of `write_runs` and `write_model`."""
    record = read_record(folder)
    classes, exclusive = record["classes"], targets.target_of(record).EXCLUSIVE
    tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in ("epochs", *SCHEMAS)}
    scored = pd.read_parquet(folder / ("predictions.parquet" if exclusive else "scores.parquet"))
    tables["predictions"] = scored[scored["finding"] == ""] if "finding" in scored else scored
    keys = [key for key in ("condition", "arm", "seed", "fold") if key in tables["predictions"]]
    rows = {name: table.groupby(keys).indices for name, table in tables.items()}

    for entry in record["runs"]:
        ids = tuple(entry[key] for key in keys)
        own = {name: table.iloc[rows[name].get(ids, [])] for name, table in tables.items()}
        scores = score_matrix(own["predictions"], classes)
        predictions = (
            pd.Index(class_names(classes)).get_indexer(own["predictions"]["prediction"]) if exclusive else None
        )
        epochs = score_matrix(own["epochs"], classes).reshape(-1, *scores.shape) if len(own["epochs"]) else None
        yield _finished(entry, Result(scores, Log.from_tables(own), predictions, epochs), models)
    for entry in record["finals"]:
        yield _finished(entry, Result(np.array(entry["scores"])), models)


def _finished(entry: dict[str, Any], result: Result, models: Path) -> FinishedRun:
    result = replace(result, about=entry["about"], made_with=entry["made_with"])
    ids = entry["condition"], entry["arm"], entry["seed"]
    run = FinishedRun(*ids, entry["key"], result, Description(**entry["description"]), entry.get("fold"))
    if (path := models / run.model_file).is_file() and read_model_card(path)["key"] == run.key:
        result.weights = read_model(path)[1]
    return run


def store_runs(folder: Path, models: Path) -> None:
    """Put the outputs' runs into the store."""
    for run in read_runs(folder, models):
        stored(run.key, lambda run=run: run.result, weights=bool(run.result.weights))  # type: ignore[misc]


def write_model(folder: Path, run: FinishedRun, study: str, cohort: Cohort, arm: Arm) -> None:
    """The card says nothing about single cases."""
    about = {name: value for name, value in run.result.about.items() if name not in ("owners", "readability")}
    card = {"study": study, **run.ids, "key": run.key, "cohort_size": cohort.images.shape[1]}
    card |= targets.for_card(targets.target_of(cohort.card))
    settings = {} if cohort.card.get("synthetic") else cohort.card.get("settings", {})
    # How the user's table was read, so that `predict` and `audit` can read a new one alike.
    card |= {"columns": settings.get("columns", {}), "attributes": cohort.attributes}
    card["table"] = {key: settings[key] for key in TABLE_RULES if settings.get(key)}
    if name := features_of(arm):
        card["features"] = cohort.card["features"][name]
    else:
        card |= for_card(Preparation().preparation() | settings)
    card["own_files"] = method_files(arm.user_code()) if not arm.own else {}  # an `own` function only trains
    save_model(folder / run.model_file, card | about, run.result.weights)
