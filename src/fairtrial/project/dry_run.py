"""Take each trial through the pipeline's own code without training it, to meet now what would stop it later."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.options import option
from fairtrial.cohorts.settings import External
from fairtrial.config.errors import UserError, counted
from fairtrial.pipeline.validation import Project
from fairtrial.project import power, step_costs
from fairtrial.project.script_check import try_scripts
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.studies import registry
from fairtrial.text.settings import Supplied
from fairtrial.training import criteria
from fairtrial.training.data import UNKNOWN, Data
from fairtrial.training.job import Job
from fairtrial.training.loop import Learner
from fairtrial.training.settings import Arm, Criterion
from fairtrial.training.targets import target_of
from fairtrial.training.user_code import citing_the_users_line
from fairtrial.trials.arms import PlannedArm
from fairtrial.trials.design import Design, run_seed
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.operating_point import require_validation_cases
from fairtrial.trials.rows import blind, features_of

NOISE_CASES = 4


def try_cases(project: Project, name: str, cohorts: dict[str, Cohort]) -> Iterator[str]:
    """Whatever depends on a cohort's classes, groups, notes and counts. Yields warnings of undecidable claims.

    `cohorts` are those that could be read.
    """
    cohort = cohorts[name]
    has_notes = bool((cohort.cases["note"] != "").any())
    facts = replace(project.facts(name), classes=cohort.classes, has_notes=has_notes)
    reporters = project.text[name].reporters.values() if name in project.text else []
    if not has_notes and any(isinstance(reporter, Supplied) for reporter in reporters):
        project.problems.append(f"cohort {name}: it has no text, which `engine: notes` needs")
    for (study, trial), (declared, arms) in project.trials.items():
        if declared.cohort != name:
            continue
        project.check_arms(study, trial, facts)
        design = Design(cohort, declared.train)
        for planned in arms:
            for settings in (one for one in planned.candidates.values() if not list(one.check(facts))):
                with project.noting(f"{study}.{trial}.train (arm {planned.arm}): "):
                    _try_runs(study, planned, settings, design)
        yield from try_scripts(project, study, trial, design)
        external = []
        for other in filter(cohorts.__contains__, declared.external):
            with project.noting(f"{study}.{trial}: "):
                if registry.load(study).predict is None:
                    raise UserError(f"the study {study} cannot score an external cohort")
                own_ids = project.external.get(other, External()).own_ids
                external.append(ExternalCohort.of(other, cohorts[other], cohort, own_ids=own_ids))
        with project.noting(f"{study}.{trial}.judge: "):
            forecast = power.from_counts(declared, arms, design, external)
            yield from (f"{study}.{trial}: {warning}" for warning in power.undecidable(forecast))


def _try_runs(study: str, planned: PlannedArm, settings: Arm, design: Design) -> None:
    chosen_by = [one.select for one in settings.validated_schedules() if one.select != "last"]
    for seed, fold in product(design.train.seeds, design.folds):
        data = design.data_of(settings, seed, fold)
        if fold is not None or seed == design.train.seeds[0]:
            _try_groups(settings, data, [*chosen_by, planned.sweep.by] if planned.sweep else chosen_by)
        require_validation_cases(settings, data, target_of(design.cohort.card))
        if settings.script:
            continue
        try:
            registry.load(study).check(Job(settings, run_seed(seed, fold), data, "check"))
        except UserError:
            _refuse_rare_classes(design, data)  # the likely cause, with its remedies
            raise


def _refuse_rare_classes(design: Design, data: Data) -> None:
    cohort = design.cohort
    for name in data.target.unseen(data.labels[data.train]):
        subjects = counted(cohort.cases.loc[cohort.marks()[name] == 1, "subject"].nunique(), "subject")
        fixed_split = f", or use one fixed split with {option('folds: 0')}" if design.train.folds else ""
        raise UserError(
            f"no training case is of the class {name}, which has {subjects}. Merge it with another "
            f"class by {option('positive')} or `classes` in the params, drop its rows from the table{fixed_split}"
        )


def _try_groups(settings: Arm, data: Data, chosen_by: list[Criterion]) -> None:
    codes = data.groups(settings.attribute).codes
    if settings.needs_groups() and (codes[data.train] == UNKNOWN).all():
        raise UserError(f"no training case has a known {settings.attribute}")
    scores = np.random.default_rng(0).dirichlet(np.ones(len(data.classes)), len(data.val))
    for name in chosen_by:
        criteria.best([criteria.of_target(data.target, name, data.labels[data.val], scores, codes[data.val])], name)


def try_models(project: Project, cohorts: dict[str, Cohort]) -> Iterator[str]:
    """Build each distinct model with its pretrained weights, and pass noise through it. Yields the studies' advice."""
    tried = set()
    for (study, trial), (declared, _) in project.trials.items():
        if declared.cohort not in project.cohorts or registry.load(study).untrained is None:
            continue
        facts, cohort = project.facts(declared.cohort), cohorts.get(declared.cohort)
        for where, settings in project.arms(study, trial):
            side = settings.image_size or facts.image_size
            if (name := features_of(settings)) in facts.features:
                if cohort is None:  # so their width is not known
                    continue
                side = cohort.features[str(name)].shape[1]
            key = digest(study, settings.architecture(), side)
            if key not in tried and not settings.script and not list(settings.check(facts)):
                tried.add(key)
                with project.noting(f"{where}: "), store.temporary():
                    _try_model(settings, side, cohort)
                    yield from registry.load(study).advice(settings)


def _try_model(settings: Arm, side: int, cohort: Cohort | None) -> None:
    own = settings.user_code()
    if own and own != settings.own:  # a `Method`: it takes one step, with the cohort's classes and groups
        data = step_costs.noise_like(settings, blind(cohort), side) if cohort else step_costs.noise(settings, 8, side)
        with citing_the_users_line():
            task = step_costs.untrained(settings, data)
            learner = Learner(task, settings.train)
            task.model.train()
            learner.learn(learner.terms(task.rows[:NOISE_CASES], np.random.default_rng(0)))
            task.predict(task.rows[:NOISE_CASES], NOISE_CASES)
        return
    try:
        task = step_costs.untrained(settings, step_costs.noise(settings, NOISE_CASES, side))
        task.predict(task.rows, NOISE_CASES)
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:  # as the libraries refuse a shape
        inputs = f"on {side} features" if features_of(settings) else f"at {side} px"
        raise UserError(f"its model does not run {inputs}: {error}") from None
