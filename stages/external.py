"""Record an external cohort's digest. Every trial depends on these records, as DVC cannot vary a stage's deps."""

import json

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.settings import External
from fairtrial.config import layout, params


def main(name: str) -> None:
    settings = params.resolved("external", name, "external", External)
    record = {"digest": Cohort.read(layout.COHORTS / name).digest, "own_ids": settings.own_ids}
    (layout.EXTERNAL / f"{name}.json").write_text(json.dumps(record) + "\n")
