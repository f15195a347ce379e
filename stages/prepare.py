"""Turn a raw data set into a cohort."""

from fairtrial.cohorts.download.checksums import as_recorded
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.reuse import OtherCohorts
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.config import layout, params


def main(cohort: str) -> None:
    settings = params.resolved("prepare", cohort, "cohort", CohortSettings)
    others = OtherCohorts([folder for folder in layout.COHORTS.glob("*") if folder.name != cohort])
    with as_recorded(layout.CHECKSUMS / f"{settings.dataset}.json") as folder:
        prepare(settings, folder, layout.COHORTS / cohort, others)
    others.save()
