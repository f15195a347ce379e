"""How each claim stands, from the record alone."""

from collections.abc import Iterable

from fairtrial.evaluation.protocol import Standing, TrialStanding
from fairtrial.pipeline.protocol.record import Entries, RecordedClaim, RecordEntry

SPANNING = "claims."  # begins the name of an entry for a claim that spans trials


def earlier_results(record: Entries, trial: RecordEntry) -> Entries:
    """The judged protocols of this trial, also under other names: a renamed or copied trial keeps its data and arms."""
    names: set[tuple[str | None, str]] = set()
    own = [trial]
    while new := {(profile, entry.of) for entry in own for profile in (entry.profile, None)} - names:
        names |= new
        named = [trial, *(entry for entry in record if (entry.profile, entry.of) in names)]
        own = named + [entry for entry in record if any(_same_runs(entry, one) for one in named)]
    return [entry for entry in record if entry.event == "judged" and (entry.profile, entry.of) in names]


def _same_runs(first: RecordEntry, second: RecordEntry) -> bool:
    """Whether one has all the arms of the other, on the same data."""
    if not first.data or first.data != second.data:
        return False
    ours, theirs = set(first.arms.values()), set(second.arms.values())
    return ours <= theirs or theirs <= ours


def of_trial(record: Entries, trial: str) -> TrialStanding:
    """As of the trial's last declaration, so that what other trials do later changes none of its results."""
    places = [place for place, entry in enumerate(record) if (entry.event, entry.of) == ("declared", trial)]
    if not places:
        return TrialStanding()
    now = record[places[-1]]
    judged = earlier_results(record[: places[-1]], now)
    claims = {name: _of_claim(name, now, judged) for name in now.claims}
    return TrialStanding(claims=claims, withdrawn=_withdrawn(now, judged))


def _of_claim(name: str, now: RecordEntry, judged: Entries) -> Standing:
    claim = now.claims[name]
    with_results = [entry for entry in judged if name in entry.claims or claim.arms.keys() <= entry.arms.keys()]
    other_seeds = {frozenset(entry.seeds) for entry in with_results} - {frozenset(now.seeds)}
    only_added = all(seeds < set(now.seeds) for seeds in other_seeds)
    seeds = {"looks": len(other_seeds), "seeds": ("added" if only_added else "changed") if other_seeds else ""}
    return _written(name, now, judged).model_copy(update=seeds)


def _written(name: str, now: RecordEntry, judged: Entries) -> Standing:
    """Whether the claim is as it was at the first results, under any name and whatever was tried in between."""
    claim = now.claims[name]

    def is_in(entries: Entries) -> bool:
        return any(not _changes(entry, old, now, claim) for entry in entries for old in entry.claims.values())

    first = [entry for entry in judged if not entry.results_existed]
    if not now.results_existed or is_in(first):
        return Standing(kind="fixed_beforehand")
    if not first or any(entry.profile is None for entry in judged):  # the record began after the first results
        first += [next((entry for entry in judged if entry.results_existed and entry.profile is not None), now)]
        if is_in(first):
            return Standing(kind="not_recorded")
    for entry in first:
        if old := _earlier_form(name, claim, entry):
            return Standing(kind="changed", changed=_changes(entry, old, now, claim))
    return Standing(kind="added")


def _earlier_form(name: str, claim: RecordedClaim, entry: RecordEntry) -> RecordedClaim | None:
    """The claim of that name, or else one that compares the same things."""
    renamed = (old for old in entry.claims.values() if _compared(old) == _compared(claim))
    return entry.claims.get(name) or next(renamed, None)


def _compared(claim: RecordedClaim) -> list[dict[str, object]]:
    return [comparison | {"margin": None} for comparison in claim.comparisons]


def _changes(then: RecordEntry, old: RecordedClaim, now: RecordEntry, new: RecordedClaim) -> tuple[str, ...]:
    differs = {
        "margin": _compared(old) == _compared(new) and old.comparisons != new.comparisons,
        "comparisons": _compared(old) != _compared(new),
        "arms": any(new.arms.get(arm, digest) != digest for arm, digest in old.arms.items()),
        "data": then.data != now.data,
        "analysis": old.judging != new.judging,
    }
    return tuple(what for what in differs if differs[what])


def _withdrawn(now: RecordEntry, judged: Entries) -> tuple[str, ...]:
    own = [entry for entry in judged if (entry.profile, entry.of) == (now.profile, now.of)]
    claims = {name: claim for entry in own for name, claim in entry.claims.items()}
    return tuple(claim.statement for name, claim in claims.items() if not _earlier_form(name, claim, now))


def trials_of(parts: Iterable[str]) -> list[str]:
    return [".".join(part.split(".")[:2]) for part in parts]


def of_spanning(record: Entries, name: str) -> Standing | None:
    """It was fixed beforehand only if both the choice of its parts and each of them were."""
    entries = [entry for entry in record if entry.of == SPANNING + name]
    if not entries:
        return None
    names = entries[-1].claims[name].parts
    found = (
        of_trial(record, trial).claims.get(part.split(".", 2)[2])
        for part, trial in zip(names, trials_of(names), strict=True)
    )
    parts = [part or Standing(kind="not_recorded") for part in found]
    own = _choice_of_parts(record, entries[-1], name)
    if own.kind != "added" and any(part.kind in ("changed", "added") for part in parts):
        own = Standing(kind="changed", changed=own.changed or ("parts",))
    elif own.kind == "fixed_beforehand" and any(part.kind == "not_recorded" for part in parts):
        own = Standing(kind="not_recorded")
    most = max(parts, key=lambda part: part.looks)
    return own.model_copy(update={"looks": most.looks, "seeds": most.seeds})


def _choice_of_parts(record: Entries, now: RecordEntry, name: str) -> Standing:
    claim = now.claims[name]
    spanning = [entry for entry in record if entry.of.startswith(SPANNING) and entry.profile == now.profile]
    fixed = {key: old for entry in spanning if not entry.results_existed for key, old in entry.claims.items()}
    if any((old.parts, old.primary) == (claim.parts, claim.primary) for old in fixed.values()):
        return Standing(kind="fixed_beforehand")
    first = next(entry for entry in spanning if entry.of == now.of)
    old = fixed.get(name, first.claims[name])
    if (old.parts, old.primary) != (claim.parts, claim.primary):
        return Standing(kind="changed", changed=("parts",) if old.parts != claim.parts else ("rank as primary",))
    # If its trials were declared without it, it came later. Otherwise the record began with it.
    declared = {entry.of for entry in record[: record.index(first)] if entry.event == "declared"}
    return Standing(kind="added" if declared & set(trials_of(claim.parts)) else "not_recorded")
