"""Download a public data set, and record its checksums."""

from fairtrial import layout, params, stage
from fairtrial.cohorts.checksums import record
from fairtrial.cohorts.download import download
from fairtrial.cohorts.settings import Downloads


def main(dataset: str) -> None:
    files: Downloads = params.resolved("download", dataset, "files", Downloads)
    download(files, layout.RAW / dataset)
    record(layout.RAW / dataset, layout.CHECKSUMS / f"{dataset}.json", files)


if __name__ == "__main__":
    stage.run(main)
