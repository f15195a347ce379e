"""Score new images with a saved model of any study."""

from typing import Any

import numpy as np

from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import UserError
from fairtrial.settings import parse
from fairtrial.text.files import Vectors
from fairtrial.text.settings import Encoder, Reporter, Supplied
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.result import Result

Weights = dict[str, np.ndarray]


def score(card: dict[str, Any], weights: Weights, cohort: Cohort) -> Result:
    """`cohort` holds only test cases. A model's `own` function is never imported: a file cannot run code."""
    from fairtrial.cli.project import KINDS

    if card["study"] not in KINDS:
        raise UserError(f"the model is of the unknown study '{card['study']}': upgrade fairtrial")
    settings = parse(KINDS[card["study"]], card["settings"], "the model's settings")
    job = Job(settings.model_copy(update={"attribute": None}), card.get("seed", 0), Data.blind(cohort), "predict")
    scorer = {"fairmoe": _fairmoe, "skewprune": _skewprune, "fedmme": _fedmme}[card["study"]]
    try:
        return scorer(job, card, weights, cohort)
    except (ValueError, RuntimeError) as error:
        if "do not fit" not in str(error) and "state_dict" not in str(error):
            raise
        raise UserError(f"the model's weights do not fit its settings; did an own method add layers? {error}") from None


def _fairmoe(job: Job, card: dict[str, Any], weights: Weights, cohort: Cohort) -> Result:
    from fairtrial.studies.fairmoe import study

    return Result(study.score(study.build(job, card["groups"], weights), job))


def _skewprune(job: Job, card: dict[str, Any], weights: Weights, cohort: Cohort) -> Result:
    from fairtrial.studies.skewprune.base import Base, restore

    return Base(job).finish(restore(job, weights, card["kept"]), Log())


def _fedmme(job: Job, card: dict[str, Any], weights: Weights, cohort: Cohort) -> Result:
    from fairtrial.studies.fedmme import combine
    from fairtrial.studies.fedmme.clients import Federation

    settings = job.settings
    if settings.method == "majority":
        return Result(np.tile(weights["shares"], (len(cohort.cases), 1)))
    vectors = {settings.side.reporter or "own": vectors_for(cohort, card["text"])} if settings.side.from_text else {}
    federation = Federation(job, vectors)
    if settings.method != "vote":
        return federation.finish(federation.model(weights), Log())
    scores = np.stack([federation.finish(federation.model(own), Log()).scores for own in members(weights)])
    return Result(scores.mean(0), predictions=combine.vote(scores) if settings.vote == "hard" else None)


def members(weights: Weights) -> list[Weights]:
    """An ensemble's tensors are named `<member>/<tensor>`."""
    found: dict[int, Weights] = {}
    for name, array in weights.items():
        member, _, tensor = name.partition("/")
        found.setdefault(int(member), {})[tensor] = array
    return [found[member] for member in sorted(found)]


def vectors_for(cohort: Cohort, made_by: dict[str, Any]) -> Vectors:
    """Describe and embed a cohort's images with a model's own reporter and encoder."""
    from fairtrial.text.describe import describe
    from fairtrial.text.embed import embed_reports

    reporter: Reporter = parse(Reporter, made_by["reporter"], "reporter")
    if isinstance(reporter, Supplied) and (cohort.cases["note"] == "").all():
        raise UserError("this model reads supplied reports: give a manifest with a `text` column")
    return embed_reports(describe(cohort, reporter), parse(Encoder, made_by["encoder"], "encoder"))
