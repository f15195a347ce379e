"""Reports and vectors for images outside the pipeline."""

from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.storage.text_files import Vectors
from fairtrial.text.describe import describe
from fairtrial.text.embed import embed_reports
from fairtrial.text.settings import Encoder, Planted, Reporter, Supplied


def vectors_for(cohort: Cohort, made_by: dict[str, Any]) -> Vectors:
    """Describe and embed a cohort's images with a model's own reporter and encoder."""
    reporter: Reporter = parse(Reporter, made_by["reporter"], "reporter")
    if isinstance(reporter, Planted):
        raise UserError("this model read notes that were made from the labels, so it cannot score new images")
    if isinstance(reporter, Supplied) and (cohort.cases["note"] == "").all():
        raise UserError("this model reads supplied reports: give a manifest with a `text` column")
    return embed_reports(describe(cohort, reporter), parse(Encoder, made_by["encoder"], "encoder"))
