"""What each claim of a trial could detect, and what its margin would need: `fairtrial power`."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.results import Evaluation
from fairtrial.pipeline.sections import TrialSettings
from fairtrial.pipeline.validation import Project
from fairtrial.project.previews import prepared, present_folders, small_copy
from fairtrial.project.simulated_predictions import AUC, SimulatedModels
from fairtrial.reporting.data_card import unit_on_pages
from fairtrial.reporting.units import worded
from fairtrial.trials.arms import PlannedArm
from fairtrial.trials.design import Design
from fairtrial.trials.external_cohort import ExternalCohort

KEY = ["claim", "condition", "arm", "control", "metric", "attribute", "group", "finding"]
# Standard errors in the margin that decide a claim four times in five: to find a gain of that size, or to show that a
# difference of 0 is over the lower margin, or within both.
NEEDED = {"better": 2.80, "no_worse": 2.49, "equivalent": 2.93}
RESAMPLES = 200
SHARED_TRAINING = 1.5  # folds multiply the variance over subjects by 1 to 2, and a fixed split cannot tell how much


def from_counts(
    trial: TrialSettings,
    arms: list[PlannedArm],
    design: Design,
    external: Sequence[ExternalCohort] = (),
    *,
    auc: float = AUC,
    draws: int = 1,
) -> pd.DataFrame:
    """The claimed comparisons of the trial, judged on simulated predictions. More `draws` steady the figures."""
    settings = trial.judge if len(external) == len(trial.external) else trial.judge.on_cohort(None)
    named = {name.partition("+")[0] for name in settings.named_arms()} | set(settings.posthoc)
    named |= {name.partition("+at_")[2] for name in settings.named_arms()}
    arms = [planned for planned in arms if planned.arm in named or planned.arm == arms[0].arm]
    settings = settings.model_copy(update={"resamples": min(settings.resamples, RESAMPLES), "metrics": ()})
    metrics = {comparison.metric for _, comparison in settings.claimed()}
    runs, found = list(product(arms, design.train.seeds, design.folds)), []
    for draw in range(draws):
        models, inside, outside = SimulatedModels(design.cohort, auc, draw), [], []
        for arm, seed, fold in runs:
            inside.append(models.predictions(arm, seed, fold, design.data(seed, fold, arm.shortcut)))
        for test in external:
            models = SimulatedModels(test.cohort, auc, draw)
            outside += [
                models.predictions(arm, seed, fold, test.data).assign(external_cohort=test.name)
                for arm, seed, fold in runs
            ]
        table, tests = pd.concat(inside, ignore_index=True), pd.concat(outside, ignore_index=True) if outside else None
        ordered = design.cohort.task == "grades"
        found.append(_claimed(judge(table, settings, pipeline=True, external=tests, metrics=metrics, ordered=ordered)))
    numbers = ["half_width", "over_subjects", "over_runs"]
    means = pd.concat(found).groupby(KEY, sort=False)[numbers].mean()
    found[0]["margin"] = found[0].margin.where(found[0].margin_share.isna())  # made-up scores have no gap to share
    return found[0].drop(columns=numbers).join(means, on=KEY).assign(unit=unit_on_pages(design.cohort))


def from_results(evaluation: Evaluation, planned: pd.DataFrame) -> pd.DataFrame:
    """`planned` with a finished trial's variances wherever it has the comparison, scaled to the planned sizes."""
    measured = _claimed(evaluation, exploratory_too=True).dropna(subset=["half_width", "runs", "subjects"])
    measured = measured.drop_duplicates(KEY[1:]).drop(columns="claim")
    then = planned[KEY[1:]].merge(measured, how="left", on=KEY[1:]).set_index(planned.index)
    over_subjects = then.over_subjects * (then.subjects / planned.subjects).astype(float)
    gains_folds = (planned.runs > planned.seeds) & (then.runs == then.seeds)
    over_subjects *= np.where(gains_folds.fillna(False), SHARED_TRAINING, 1)
    over_runs = then.over_runs * (then.runs / planned.runs).astype(float)
    half_width = then.half_width * np.sqrt((over_subjects + over_runs) / (then.over_subjects + then.over_runs))
    scaled = planned.assign(over_subjects=over_subjects, over_runs=over_runs, half_width=half_width, basis="results")
    scaled["margin"] = planned.margin.fillna(planned.margin_share * then.control_value.abs())
    return scaled.where(half_width.notna() & planned.half_width.notna(), planned, axis=0)


def _claimed(evaluation: Evaluation, *, exploratory_too: bool = False) -> pd.DataFrame:
    rows = evaluation.comparisons
    rows = rows if exploratory_too else rows[rows.claim != ""]
    variance, judged = rows.standard_error**2, rows.p.notna()
    return rows[
        [*KEY, "expect", "margin", "margin_share", "seeds", "runs", "subjects", "control_value", "reason"]
    ].assign(
        half_width=((rows.high - rows.low) / 2).where(judged),
        over_subjects=variance * (1 - rows.seed_share),
        over_runs=variance * rows.seed_share,
        basis="counts",
    )


def needs(forecast: pd.DataFrame) -> pd.DataFrame:
    """Adds `detectable`, and the test subjects or the runs that would make it the margin: inf if none will do."""
    # The half-width also holds the degrees of freedom and any allowance for bias.
    error = forecast.half_width / 1.96
    detectable = forecast.expect.map(NEEDED) * error
    allowed = (forecast.margin / detectable) ** 2  # the share of today's variance
    run_share = forecast.over_runs / (forecast.over_subjects + forecast.over_runs)

    def needed(count: pd.Series, share: pd.Series) -> pd.Series:
        left = allowed - (1 - share)
        return np.ceil(count.astype(float) * share / left).clip(lower=2).mask(left <= 0, np.inf)

    return forecast.assign(
        detectable=detectable,
        subjects_needed=needed(forecast.subjects, 1 - run_share),
        runs_needed=needed(forecast.runs, run_share),
    )


def title(row: object) -> str:
    arm, control, *what = (
        getattr(row, name) for name in ("arm", "control", "finding", "metric", "attribute", "group", "condition")
    )
    return f"{' '.join(filter(None, what))}, {arm} against {control or 'its target'}"


def undecidable(forecast: pd.DataFrame) -> Iterator[str]:
    """A warning for each claim that cannot be judged, or whose interval will not fit within its margin."""
    if forecast.empty:
        return
    for claim, rows in needs(forecast).groupby("claim", sort=False):
        if len(unjudged := rows[rows.half_width.isna()]):
            yield f"the claim '{claim}' cannot be decided: {worded(unjudged.reason.iloc[0], unjudged.unit.iloc[0])}."
        elif len(wide := rows[rows.half_width * 1.645 / 1.96 > rows.margin]):
            row = next(wide.itertuples())
            yield (
                f"the claim '{claim}' cannot be decided unless the difference is large: its interval will reach about "
                f"{row.half_width:.3f} either way, and its margin is {row.margin:.3g}. See `fairtrial power`."
            )


def power_of_trials(project: Project, auc: float, *, use_results: bool) -> Iterator[tuple[str, Any]]:
    """Each trial with its forecast, or with the reason why there is none."""
    folders = present_folders(project)

    @cache
    def cohort(name: str) -> Cohort:
        if found := prepared(name, project.cohorts[name]) or small_copy(project.cohorts[name], folders):
            return found
        raise UserError(f"The data of {name} are not here yet: run `dvc repro prepare@{name}`.")

    for (study, name), (trial, arms) in project.trials.items():
        try:
            if not trial.judge.all_claims():
                raise UserError("It has no claim.")
            external = [
                ExternalCohort.of(one, cohort(one), cohort(trial.cohort), own_ids=True) for one in trial.external
            ]
            forecast = from_counts(trial, arms, Design(cohort(trial.cohort), trial.train), external, auc=auc, draws=5)
            if use_results and (layout.RESULTS / study / name / "comparisons.csv").exists():
                forecast = from_results(Evaluation.read(layout.RESULTS / study / name), forecast)
            yield f"{study}.{name}", needs(forecast)
        except UserError as error:
            yield f"{study}.{name}", error
