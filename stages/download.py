"""Download a public data set, and record its checksums."""

from fairtrial.cohorts.download.checksums import record
from fairtrial.cohorts.download.transfer import download
from fairtrial.cohorts.settings import Downloads
from fairtrial.config import layout, params


def main(dataset: str) -> None:
    files: Downloads = params.resolved("download", dataset, "files", Downloads)
    download(files, layout.RAW / dataset)
    record(layout.RAW / dataset, layout.CHECKSUMS / f"{dataset}.json", files)
