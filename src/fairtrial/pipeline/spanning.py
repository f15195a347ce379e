"""The parts of a claim that spans trials: whether they can be pooled, and which of them share a data set."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairtrial.cohorts.settings import Phantoms, ReaderSettings
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS
from fairtrial.evaluation.protocol import SpanningClaim
from fairtrial.evaluation.settings import EVERY_FINDING, Comparison
from fairtrial.pipeline.sections import TrialSettings

TrialsByName = Mapping[str, TrialSettings]  # by STUDY.TRIAL


class ClaimPart(NamedTuple):
    trial: TrialSettings
    comparisons: tuple[Comparison, ...]


def _parts(claim: SpanningClaim, trials: TrialsByName) -> dict[str, ClaimPart]:
    known = {
        f"{name}.{key}": ClaimPart(trial, own.comparisons)
        for name, trial in trials.items()
        for key, own in trial.judge.claims.items()
    }
    if unknown := [part for part in claim.parts if part not in known]:
        raise UserError("\n".join(f"unknown claim '{part}' ({suggest(part, known)})" for part in unknown))
    return {part: known[part] for part in claim.parts}


def check(claim: SpanningClaim, trials: TrialsByName) -> None:
    parts = _parts(claim, trials)
    problems = [f"{name} {problem}" for name, part in parts.items() for problem in _unfit(part)]
    if len(parts) < len(claim.parts):
        problems.append("list each part once")
    comparisons = {name: part.comparisons[0] for name, part in parts.items()}
    (first, ours), *others = comparisons.items()
    for name, theirs in others:
        if theirs.expect != ours.expect:
            problems.append(f"{first} expects `{ours.expect}` and {name} `{theirs.expect}`: all parts need the same")
        elif (theirs.margin is None) != (ours.margin is None):
            problems.append(f"only one of {first} and {name} has a `margin`: give one to every part, or to none")
    if isinstance(claim.published, str) and not all(one.control and one.aims_at_zero for one in comparisons.values()):
        problems.append("a `published` gain in % is a share of the control's gap, so each part must compare two gaps")
    if problems:
        raise UserError("\n".join(problems))


def _unfit(part: ClaimPart) -> Iterator[str]:
    """A part must give one gain."""
    if len(part.comparisons) > 1:
        yield f"has {len(part.comparisons)} comparisons, and a part may have only one"
        return
    one = part.comparisons[0]
    if one.condition is None and len(part.trial.train.conditions) > 1:
        yield "is judged under every condition: give it a `condition`"
    if one.metric in ATTRIBUTE_METRICS and len(one.attribute) != 1:
        yield "is judged on several attributes: give it one `attribute`"
    if one.metric not in ATTRIBUTE_METRICS and one.attribute and one.group is None:
        yield "is judged in every group: give it a `group`"
    if one.finding == EVERY_FINDING:
        yield "is judged on every finding: name one, or leave `finding` out for their mean"


def data_sets(
    claim: SpanningClaim, trials: TrialsByName, cohorts: Mapping[str, ReaderSettings | Phantoms]
) -> dict[str, str]:
    """A name for each part's data set. Parts that were trained or tested on the same one get the same name."""

    def source(cohort: str) -> str:
        settings = cohorts[cohort]
        return cohort if isinstance(settings, Phantoms) else settings.dataset

    used = {
        name: {source(part.trial.cohort), source(part.comparisons[0].cohort or part.trial.cohort)}
        for name, part in _parts(claim, trials).items()
    }
    groups: list[set[str]] = []
    for own in used.values():
        joined = own.union(*(group for group in groups if group & own))
        groups = [*(group for group in groups if not group & own), joined]
    return {name: " + ".join(sorted(next(group for group in groups if group & own))) for name, own in used.items()}
