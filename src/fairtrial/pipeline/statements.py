"""A claim's statement that one trial took from another, and that names what only the other one looks for."""

import re
from collections.abc import Iterator, Mapping
from itertools import permutations

from fairtrial.cohorts.settings import Manifest, OwnImages, Phantoms, ReaderSettings
from fairtrial.evaluation.settings import EVERY_FINDING, Claim
from fairtrial.pipeline.spanning import TrialsByName
from fairtrial.tables.names import fold

# These may head a column of labels, or fill one, and name no finding.
_PLAIN = {"label", "labels", "class", "target", "finding", "diagnosis", "grade", "yes", "true", "positive"}


def borrowed(trials: TrialsByName, cohorts: Mapping[str, ReaderSettings | Phantoms]) -> Iterator[str]:
    """A problem for each. The page would print a verdict on one finding under a sentence about another."""
    for (name, trial), (other, source) in permutations(trials.items(), 2):
        for key, claim in trial.judge.claims.items():
            theirs = source.judge.claims.get(key)
            if theirs is None or theirs.statement != claim.statement or trial.cohort not in cohorts:
                continue
            own = _looked_for(claim, cohorts[trial.cohort])
            if not own or any(_names(claim.statement, finding) for finding in own):
                continue
            for finding in sorted(_looked_for(theirs, cohorts.get(source.cohort))):
                if _names(claim.statement, finding):
                    yield (
                        f"{name}.judge.claims.{key}: its statement is that of {other}, and names '{finding}'. This "
                        f"trial looks for '{min(own)}', so give the claim a `statement` of its own"
                    )


def _looked_for(claim: Claim, cohort: ReaderSettings | Phantoms | None) -> set[str]:
    names = [one.finding for one in claim.comparisons if one.finding and one.finding != EVERY_FINDING]
    if not names and isinstance(cohort, OwnImages):
        names = [name for name in cohort.positives() if _is_telling(name)]
    if not names and isinstance(cohort, Manifest):
        names = [cohort.columns.get("label") or ""]
    return {fold(name.replace("_", " ")) for name in names if _is_telling(name)}


def _is_telling(name: str) -> bool:
    return fold(name) not in _PLAIN and bool(re.search(r"[^\W\d]{2}", name))


def _names(statement: str, finding: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(finding)}(?!\w)", fold(statement.replace("_", " "))))
