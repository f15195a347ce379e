"""Released reports, which go by `params.yaml` and need no output that a later release added."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial import params
from fairtrial.project.stages import report_settings
from fairtrial.project.validation import read_project
from fairtrial.reporting.summary import summarise
from fairtrial.reporting.trial import FinishedTrial
from fairtrial.studies import registry
from fairtrial.training.facts import Description


class Trial(FinishedTrial):
    def _read_settings(self) -> dict[str, Any]:
        return report_settings(self.study, read_project(params.load()), self.name)

    @cached_property
    def cases(self) -> pd.DataFrame:
        return self.cohort.cases

    def description(self, run: dict[str, Any]) -> Description:
        return registry.arm_class(self.study).describe_run(run["about"], self.cohort.images.shape[1])


def write_summary(profile: str, trials: list[tuple[str, str]], out: Path) -> None:
    summarise(profile, [(study, name, registry.STUDIES[study].title) for study, name in trials], out)
