"""Turn a raw data set into a cohort."""

from pathlib import Path

from fairtrial import layout, params, stage
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings


def main(cohort: str) -> None:
    settings = params.read(f"cohorts.{cohort}", CohortSettings)
    prepare(settings, params.read(f"folders.{settings.dataset}", Path), layout.COHORTS / cohort)


if __name__ == "__main__":
    stage.run(main)
