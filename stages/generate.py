"""Generate a cohort of phantoms."""

from fairtrial import layout, params, stage
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms


def main(cohort: str) -> None:
    generate(params.resolved("generate", cohort, "phantoms", Phantoms), layout.COHORTS / cohort)


if __name__ == "__main__":
    stage.run(main)
