"""Find a local data set. Without this stage, DVC would answer a missing folder with a bare error number."""

from pathlib import Path

from fairtrial.config import params
from fairtrial.pipeline import links


def main(dataset: str) -> None:
    links.link_folder(dataset, params.resolved("locate", dataset, "folder", Path))
