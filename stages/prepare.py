"""Turn a raw data set into a cohort."""

from fairtrial import layout, params, stage
from fairtrial.cohorts.checksums import as_recorded
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings


def main(cohort: str) -> None:
    settings = params.resolved("prepare", cohort, "cohort", CohortSettings)
    with as_recorded(layout.CHECKSUMS / f"{settings.dataset}.json") as folder:
        prepare(settings, folder, layout.COHORTS / cohort)


if __name__ == "__main__":
    stage.run(main)
