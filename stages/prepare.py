"""Turn a raw data set into a cohort."""

from fairtrial import layout, params, stage
from fairtrial.cohorts.checksums import raw_folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings


def main(cohort: str) -> None:
    settings = params.read(f"cohorts.{cohort}", CohortSettings)
    prepare(settings, raw_folder(layout.CHECKSUMS / f"{settings.dataset}.json"), layout.COHORTS / cohort)


if __name__ == "__main__":
    stage.run(main)
