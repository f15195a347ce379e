"""Generate a cohort of phantoms."""

from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import layout, params


def main(cohort: str) -> None:
    generate(params.resolved("generate", cohort, "phantoms", Phantoms), layout.COHORTS / cohort)
