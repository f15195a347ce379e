"""Try each of a trial's scripts on a few cases, for `fairtrial check`."""

from collections.abc import Iterator
from dataclasses import replace

from fairtrial.config.errors import UserError
from fairtrial.pipeline.validation import Project
from fairtrial.storage import store
from fairtrial.training.data import Data
from fairtrial.training.script_settings import Script
from fairtrial.training.settings import Arm
from fairtrial.trials.design import Design
from fairtrial.trials.script.process import OutOfTime
from fairtrial.trials.script.run import ScriptJob

MINUTES = 1.0
CASES = {"train": 32, "val": 8, "test": 16}  # of each class; a test case's is unknown


def try_scripts(project: Project, study: str, trial: str, design: Design) -> Iterator[str]:
    """Adds to the project's problems, and yields what came of each try. An arm's first candidate stands for all."""
    facts, tried = project.facts(project.trials[study, trial][0].cohort), set()
    for planned in project.trials[study, trial][1]:
        arm = next(iter(planned.candidates.values()))
        if not arm.script or list(arm.check(facts)) or planned.arm in tried:
            continue
        tried.add(planned.arm)
        where = f"{study}.{trial}.train (arm {planned.arm})"
        data = _few_cases(design.data_of(arm, design.train.seeds[0], design.folds[0]))
        # `check` holds the cohort at a smaller size than a run gets.
        sized = arm.model_copy(update={"image_size": arm.image_size or facts.image_size})
        try:
            yield f"{where}: {_try(arm.script, sized, data)}"
        except UserError as error:
            project.problems.append(f"{where}: on {len(data.cases)} cases, {error}".replace("\n", "\n  "))


def _try(script: Script, arm: Arm, data: Data) -> str:
    hurried = script.model_copy(update={"timeout_minutes": min(script.timeout_minutes, MINUTES)})
    try:
        with store.temporary():
            ScriptJob(hurried, arm, 0, data, {}).run()
    except OutOfTime:
        if script.timeout_minutes <= MINUTES:
            raise
        return f"the script was still running after {MINUTES * 60:g} seconds, so its scores are not checked."
    return f"the script ran on {len(data.cases)} cases, and its scores are in order."


def _few_cases(data: Data) -> Data:
    cases = data.cases.reset_index(drop=True)
    place_in_class = cases.groupby(["split", "label"]).cumcount()
    rows = cases.index[place_in_class < cases["split"].map(CASES)].to_numpy()
    features = None if data.features is None else data.features[rows]
    return replace(data, images=data.images[rows], cases=cases.loc[rows].reset_index(drop=True), features=features)
