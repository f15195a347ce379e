"""Turn a cohort's reports into vectors."""

from fairtrial.config import layout, params
from fairtrial.storage.text_files import read_reports
from fairtrial.text.embed import embed_reports
from fairtrial.text.settings import Encoder


def main(cohort: str) -> None:
    encoder = params.resolved("embed", cohort, "encoder", Encoder)
    for path in sorted((layout.REPORTS / cohort).glob("*.parquet")):
        embed_reports(read_reports(path), encoder).write(layout.VECTORS / cohort / f"{path.stem}.safetensors")
