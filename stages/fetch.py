"""Record the checksums of a data set in a local folder."""

from pathlib import Path

from fairtrial.cohorts.download.checksums import record
from fairtrial.config import layout, params


def main(dataset: str) -> None:
    record(params.resolved("fetch", dataset, "folder", Path), layout.CHECKSUMS / f"{dataset}.json")
