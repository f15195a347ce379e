"""What `check` says of the images that each model is given."""

from collections.abc import Iterator
from contextlib import suppress

from fairtrial.config.errors import UserError
from fairtrial.pipeline.validation import Project
from fairtrial.studies import registry


def lines(project: Project) -> Iterator[str]:
    for (study, trial), (declared, _) in project.trials.items():
        # A cohort of given features has no images.
        if declared.cohort not in project.cohorts or not (stored := project.facts(declared.cohort).image_size):
            continue
        enlarged: dict[int, dict[str, None]] = {}
        for planned in project.trials[study, trial][1]:
            for arm in planned.candidates.values():
                size, inputs = arm.image_size or stored, []
                with suppress(UserError):  # trying the model has named the problem
                    inputs = [] if arm.script else list(registry.load(study).model_inputs(arm, size))
                yield from map(str, inputs)
                if (largest := max([size, *(one.size for one in inputs)])) > stored:
                    enlarged.setdefault(largest, {})[planned.arm] = None
        for size, arms in enlarged.items():
            yield (
                f"{study}.{trial}: images are enlarged from {stored} px to {size} px for {', '.join(arms)}, which adds "
                f"no detail. If the originals are larger, raise `image_size` of the cohort {declared.cohort}."
            )
