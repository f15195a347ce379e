"""How claims stand in the project's protocol, in a reader's words."""

from collections.abc import Iterator, Sequence

from fairtrial.config.errors import counted, joined
from fairtrial.evaluation.protocol import Standing, TrialStanding
from fairtrial.reporting import words
from fairtrial.reporting.html import Html, tag


def wording(standing: Standing) -> str:
    text = {
        "fixed_beforehand": "fixed beforehand",
        "changed": f"{joined(standing.changed)} changed after results existed",
        "added": "written after results existed",
        "not_recorded": "not recorded whether it was fixed beforehand",
    }[standing.kind]
    if standing.looks:
        text += f"; seeds {standing.seeds} afterwards, so it allows for {counted(standing.looks, 'earlier look')}"
    return text


def is_as_planned(standing: Standing) -> bool:
    return standing.kind == "fixed_beforehand" and not standing.looks


def label(standing: Standing | None) -> Html:
    """To follow a claim's statement. An audit's claims have no standing."""
    if standing is None:
        return Html()
    return tag("small", f" ({wording(standing)})", css="" if is_as_planned(standing) else "caution")


def _withdrawn(trial: TrialStanding) -> str:
    statements = joined([words.quoted(statement) for statement in trial.withdrawn])
    return statements and f"Withdrawn after results existed: {statements}."


def withdrawn(trial: TrialStanding) -> Html:
    return tag("small", _withdrawn(trial), css="caution") if trial.withdrawn else Html()


def methods_sentences(trial: TrialStanding, claims: Sequence[str]) -> Iterator[str]:
    """`claims` are their names, in the order in which the page numbers them."""
    places: dict[str, list[str]] = {}
    for place, name in enumerate(claims, 1):
        if name in trial.claims:
            places.setdefault(wording(trial.claims[name]), []).append(str(place))
    if trial.claims and all(map(is_as_planned, trial.claims.values())):
        yield "By the project's record, its claims, margins, arms and seeds were fixed before results existed."
    elif trial.claims:
        each = [f"claim{'s' if own[1:] else ''} {joined(own)} ({text})" for text, own in places.items()]
        yield f"The project's record shows {joined(each)}."
    if trial.withdrawn:
        yield _withdrawn(trial)


def metrics(standing: Standing) -> dict[str, object]:
    return {"standing": standing.kind, "earlier_looks": standing.looks}
