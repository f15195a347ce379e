"""Add to the record what the params now declare."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from fairtrial.config import layout
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS
from fairtrial.evaluation.settings import Claim, JudgeSettings, parts
from fairtrial.pipeline.protocol import record
from fairtrial.pipeline.protocol.record import DIGITS, Entries, RecordedClaim, RecordEntry
from fairtrial.pipeline.protocol.standing import SPANNING, earlier_results, trials_of
from fairtrial.pipeline.sections import TrialSettings
from fairtrial.pipeline.validation import Project
from fairtrial.storage.code import source_digest
from fairtrial.storage.digests import digest, remembered_digest
from fairtrial.tables.names import column_name
from fairtrial.training.script_files import script_files
from fairtrial.training.settings import Arm
from fairtrial.training.user_files import is_ours, own_files
from fairtrial.trials.arms import PlannedArm

# The keys of `judge` that are recorded with each claim, or shape only exploratory results. Any other may shape a claim.
NOT_SHARED = {
    "claims",
    "positive_control",
    "attributes",
    "bins",
    "contrasts",
    "compare",
    "metrics",
    "margin",
    "posthoc",
}


def update(project: Project) -> Entries:
    """Append an entry for each trial and spanning claim that has changed, and return the whole record."""
    journal, recorded = record.note_results(), record.read()
    last, results = record.last_declared(recorded), record.results_here()
    judged = [entry for entry in journal if entry not in recorded]
    known = recorded + judged
    trials = {f"{study}.{name}": _trial(project, study, name) for study, name in project.trials}
    for name, entry in trials.items():
        entry.results_existed = bool(earlier_results(known, entry))
        # Results that are older than the record are taken for those of its first entry.
        if any(old.of == name and old.profile is not None for old in known):
            entry.found = results.get(name, "")
    entries = [*_spanning(project, known, trials), *trials.values()]
    changed = [entry for entry in entries if entry.of not in last or entry.declares() != last[entry.of].declares()]
    added = judged + changed if changed else []
    record.append(layout.PROTOCOL, added)
    return recorded + added


def _profile(project: Project, trials: list[TrialSettings]) -> str:
    """A pilot has a record of its own, as its results are no look at the trial's test cases."""
    piloted = any(project.is_pilot(trial.cohort) for trial in trials)
    return project.sections.profile + (" (pilot)" if piloted else "")


def _spanning(project: Project, known: Entries, trials: dict[str, RecordEntry]) -> Iterator[RecordEntry]:
    declared = record.last_declared(known) | trials
    for name, claim in project.spanning.items():
        profile = _profile(project, [project.trials_by_name()[trial] for trial in trials_of(claim.parts)])
        # A part that is dropped may have been dropped for its results.
        earlier = [entry.claims[name] for entry in known if (entry.of, entry.profile) == (SPANNING + name, profile)]
        named = trials_of([*claim.parts, *(part for old in earlier for part in old.parts)])
        existed = any(earlier_results(known, declared[trial]) for trial in named if trial in declared)
        own = RecordedClaim(statement=claim.statement, parts=sorted(claim.parts), primary=claim.primary)
        yield RecordEntry(
            event="declared", of=SPANNING + name, profile=profile, results_existed=existed, claims={name: own}
        )


def _trial(project: Project, study: str, name: str) -> RecordEntry:
    trial, planned = project.trials[study, name]
    design = _stated(trial.train, {"folds", "val_share", "stratify"})
    runs = {one.id: _arm(project, trial, one) for one in planned}
    return RecordEntry(
        event="declared",
        of=f"{study}.{name}",
        profile=_profile(project, [trial]),
        results_existed=False,
        seeds=sorted(trial.train.seeds),
        claims={key: _claim(project, trial, claim, runs) for key, claim in trial.judge.all_claims().items()},
        arms={arm: _over_conditions(runs, arm, [None]) for arm in trial.train.arms},
        data=digest(_stated(project.cohorts[trial.cohort]), design)[:DIGITS],
    )


def _stated(settings: BaseModel, keys: Iterable[str] | None = None) -> dict[str, Any]:
    """Without defaults, so that neither writing one out nor a release's new key counts as a change."""
    return settings.model_dump(mode="json", exclude_defaults=True, include=None if keys is None else set(keys))


def _arm(project: Project, trial: TrialSettings, planned: PlannedArm) -> str:
    described = []
    for settings in planned.candidates.values():
        text = _stated(project.text[trial.cohort]) if settings.reporter() is not None else None
        keys = type(settings).model_fields.keys() - {"threads"}
        described.append([type(settings).__name__, _stated(settings, keys), _own_code(settings), text])
    return digest(described, planned.sweep and _stated(planned.sweep))


def _own_code(settings: Arm) -> list[str]:
    """The user's files alone: an upgrade of fairtrial changes no protocol."""
    files = set(script_files(settings.script)) if settings.script else set()
    if own := settings.user_code():
        files |= {file for file in own_files(own.function, json.dumps(own.options, default=str)) if not is_ours(file)}
    return sorted(source_digest(file) if file.suffix == ".py" else remembered_digest(file) for file in files)


def _over_conditions(runs: dict[tuple[str, str], str], arm: str, conditions: list[str | None]) -> str:
    """None stands for every condition."""
    own = [run for (condition, name), run in runs.items() if name == arm and {None, condition} & set(conditions)]
    return digest(sorted(own))[:DIGITS]


def _claim(project: Project, trial: TrialSettings, claim: Claim, runs: dict[tuple[str, str], str]) -> RecordedClaim:
    # A post-hoc baseline is BASE+KIND, and the kind may be at_ARM.
    named = [name.partition("+") for one in claim.comparisons for name in (one.arm, one.control)]
    read = {arm for base, _, kind in named for arm in (base, kind.removeprefix("at_"))}
    conditions = [one.condition for one in claim.comparisons]
    judging = _judging(trial.judge, claim)
    if external := sorted({one.cohort for one in claim.comparisons if one.cohort}):
        stated = [[_stated(project.cohorts[name]), _stated(project.external[name])] for name in external]
        judging["external"] = digest(stated)[:DIGITS]
    return RecordedClaim(
        statement=claim.statement,
        comparisons=[_stated(one) for one in claim.comparisons],
        arms={arm: _over_conditions(runs, arm, conditions) for arm in trial.train.arms if arm in read},
        judging=judging,
    )


def _judging(judge: JudgeSettings, claim: Claim) -> dict[str, Any]:
    keys = JudgeSettings.model_fields.keys() - NOT_SHARED
    if any(one.metric in ATTRIBUTE_METRICS and not one.attribute for one in claim.comparisons):
        return _stated(judge, keys | {"attributes", "bins"})  # it is taken on every attribute
    columns = {*judge.adjust}
    for one in claim.comparisons:
        columns |= {*(one.adjust or ()), *(column for name in one.attribute for column in parts(name))}
        columns |= {name.partition("+by_")[2] for name in (one.arm, one.control)}
    folded = set(map(column_name, filter(None, columns)))
    bins = {name: list(cuts) for name, cuts in judge.bins.items() if column_name(name) in folded}
    return _stated(judge, keys) | ({"bins": bins} if bins else {})
