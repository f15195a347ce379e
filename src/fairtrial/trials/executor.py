"""Carry out a trial, and write its outputs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairtrial.storage.digests import digest
from fairtrial.storage.feature_files import FeatureFile
from fairtrial.training.description import describe_run
from fairtrial.trials import keys
from fairtrial.trials.external import external_result
from fairtrial.trials.outputs import FinishedRun, predictions_of, write_external, write_model, write_runs
from fairtrial.trials.rows import Rows
from fairtrial.trials.runs import list_runs
from fairtrial.trials.trial import Trial
from fairtrial.trials.workers import dispatch


def execute(
    trial: Trial, runs: Path, models: Path, features: Path | None = None, reopen: Callable[[], Trial] | None = None
) -> None:
    """Workers get the trial by calling `reopen`. Without it, this process trains every run."""
    every, cohort = list_runs(trial), trial.cohort
    missing = [place for place, run in enumerate(every) if not run.is_stored()]
    print(f"runs: {len(every) - len(missing)} stored, {len(missing)} to train", flush=True)
    models.mkdir(parents=True, exist_ok=True)
    done: list[FinishedRun] = []
    finals: list[FinishedRun] = []
    outside = []
    with tqdm(desc=trial.name, total=len(missing), unit="run", smoothing=0, disable=not missing) as bar:
        if missing and reopen:
            dispatch.train(reopen, every, missing, bar.update)
        for run in every:
            bar.set_postfix_str(run.name, refresh=(new := not run.is_stored()))
            result = run.result()
            description = describe_run(trial.kind, result.about, cohort.images.shape[1])
            ids = run.planned.condition, run.planned.arm, run.seed
            finished = FinishedRun(*ids, run.key, result, description, run.fold, run.data)
            if run.saved:
                write_model(models, finished, trial.name, cohort, trial.kind.model_validate(result.about["settings"]))
            for test in () if run.final else trial.external:
                tested = replace(finished, result=external_result(test, run, result))
                outside.append(predictions_of(tested, test.cohort, test.data).assign(external_cohort=test.name))
            (finals if run.final else done).append(replace(finished, result=replace(result, weights={})))
            bar.update(new)
    rows = Rows.all_tested(cohort) if trial.train.folds else Rows.stated(cohort)
    digests = {"code": keys.code_key(trial.kind), "data": every[0].data.digest, "params": digest(trial.train)}
    write_runs(runs, done, finals, cohort, rows, **digests)
    write_external(runs, outside, {test.name: test.summary() for test in trial.external})
    if features:
        features.mkdir(parents=True, exist_ok=True)
        for key in {key for run in done for key in run.result.about.get("encoders", [])}:
            FeatureFile(key).export(every[0].data.image_hashes, features)
