"""Record the checksums of a data set in a local folder."""

from pathlib import Path

from fairtrial import layout, params, stage
from fairtrial.cohorts.checksums import record


def main(dataset: str) -> None:
    record(params.resolved("fetch", dataset, "folder", Path), layout.CHECKSUMS / f"{dataset}.json")


if __name__ == "__main__":
    stage.run(main)
