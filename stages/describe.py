"""Write a report of each image, with each of a cohort's reporters."""

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout, params
from fairtrial.storage.text_files import write_reports
from fairtrial.text.describe import describe
from fairtrial.text.settings import Reporters


def main(cohort: str) -> None:
    for name, reporter in params.resolved("describe", cohort, "reporters", Reporters).items():
        reports = describe(Cohort.read(layout.COHORTS / cohort), reporter)
        write_reports(layout.REPORTS / cohort / f"{name}.parquet", reports)
