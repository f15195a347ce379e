"""One page and one metrics file for all trials."""

import json
from pathlib import Path
from typing import Any

from fairtrial.config import layout
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import answer, bars, words
from fairtrial.reporting.caveats import SYNTHETIC, read_caveats
from fairtrial.reporting.html import Html, bullets, chapter, join, page, tag

LIMITED = "Some trials have stand-in models, subsets, leaks or few runs. Each says so below, and in its report."
READING = (
    "A claim holds, is ruled out, or is open if the trial cannot tell. "
    "A positive control checks that a trial can find an effect that is known to be there."
)
STATED_CLAIMS = 18  # more would not fit on one screen, so they go by their names


def summarise(profile: str, trials: list[tuple[str, str, str]], out: Path) -> None:
    """Each trial is given as its study, its name and the study's title."""
    evaluations = [Evaluation.read(layout.RESULTS / study / name) for study, name, _ in trials]
    stated = sum(len(evaluation.claims) for evaluation in evaluations) <= STATED_CLAIMS
    lines, chapters, notices = [], [], []
    verdicts: dict[str, dict[str, dict[str, str]]] = {}
    outcomes: dict[str, dict[str, dict[str, str]]] = {}
    for (study, name, study_title), evaluation in zip(trials, evaluations, strict=True):
        folder, title, claims = layout.RESULTS / study / name, f"{study_title}: {name}", evaluation.claims
        caveats, report = read_caveats(folder), f"../{folder.as_posix()}/report.html"
        verdicts.setdefault(study, {})[name] = dict(zip(claims["claim"], claims["verdict"], strict=True))
        outcomes.setdefault(study, {})[name] = dict(zip(claims["claim"], claims["outcome"], strict=True))
        notices += [caveat if caveat.kind == SYNTHETIC else LIMITED for caveat in caveats]
        items = [_item(claim, stated=stated) for claim in claims.itertuples()] or [tag("li", "It makes no claim.")]
        lines.append(tag("div", tag("a", title, href=report), tag("ul", *items, css="" if stated else "brief")))
        if len(claims):
            said = answer.terms([row.metric for _, _, row in answer.decided(evaluation)], bars.LEGEND)
            chapters.append(chapter(title, answer.claim_list(evaluation), answer.limits_box(evaluation, caveats), said))
    overview = tag("div", *lines, css="overview")
    body = join([tag("p", READING, css="scope"), overview, bullets(notices, "warnings"), *chapters])
    out.mkdir(parents=True, exist_ok=True)
    (out / "index.html").write_text(page(f"fairtrial: the {profile} profile", body), encoding="utf-8")
    (out / "metrics.json").write_text(
        json.dumps({"profile": profile, **verdicts, "outcomes": outcomes}, indent=2) + "\n"
    )


def _item(claim: Any, *, stated: bool) -> Html:
    named = not stated or claim.claim == POSITIVE_CONTROL
    text = words.capitalised(claim.claim.replace("_", " ")) if named else claim.statement
    return tag("li", answer.badge(claim.outcome), " ", tag("span", text), title=answer.statement(claim))
