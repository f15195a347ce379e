"""Train every run of one trial."""

from functools import partial

from fairtrial.config import layout, params
from fairtrial.studies import registry
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute
from fairtrial.trials.trial import Trial


def main(study: str, name: str) -> None:
    setting = partial(params.resolved, f"train_{study}", name)
    arguments = setting("train", Train), setting("cohort", str), setting("external", list[str])
    read_trial = partial(Trial.read, study, registry.arm_class(study), *arguments)
    runs, models, features = (parent / study / name for parent in (layout.RUNS, layout.MODELS, layout.FEATURES))
    execute(read_trial(), runs, models, features, reopen=read_trial)
