"""One page and one metrics file for all trials."""

import json
from pathlib import Path
from types import SimpleNamespace

from fairtrial.config import layout
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.result_files import read_results
from fairtrial.evaluation.rows import JudgedClaim, Row, judged_claims
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import bars, claims, units, words
from fairtrial.reporting.caveats import SYNTHETIC, read_caveats
from fairtrial.reporting.html import Html, bullets, chapter, join, page, tag

LIMITED = "Some trials have stand-in models, subsets, leaks or few runs. Each says so below, and in its report."
RECURRING = "Some trials have no patient ids, so patients may recur among their cases. Each says so in its report."
READING = (
    "A claim holds, is ruled out, or is open if the trial cannot tell. "
    "A positive control checks that a trial can find an effect that is known to be there."
)
STATED_CLAIMS = 18  # more would not fit on one screen, so they go by their names


def summarise(profile: str, trials: list[tuple[str, str, str]], out: Path) -> None:
    """Each trial is given as its study, its name and the study's title."""
    judged = [_read_claims(layout.RESULTS / study / name) for study, name, _ in trials]
    stated = sum(map(len, judged)) <= STATED_CLAIMS
    lines, chapters = [], []
    notices: list[str] = []
    verdicts: dict[str, dict[str, dict[str, str]]] = {}
    outcomes: dict[str, dict[str, dict[str, str]]] = {}
    for (study, name, study_title), own in zip(trials, judged, strict=True):
        folder, title, rows = layout.RESULTS / study / name, f"{study_title}: {name}", [claim.row for claim in own]
        caveats, report = read_caveats(folder), f"../{folder.as_posix()}/report.html"
        verdicts.setdefault(study, {})[name] = {row.claim: row.verdict for row in rows}
        outcomes.setdefault(study, {})[name] = {row.claim: row.outcome for row in rows}
        notices += map(_notice, caveats)
        items = [_item(row, stated=stated) for row in rows] or [tag("li", "It makes no claim.")]
        lines.append(tag("div", tag("a", title, href=report), tag("ul", *items, css="" if stated else "brief")))
        if own:
            said = claims.terms([claim.deciding.metric for claim in own], bars.LEGEND)
            chapters.append(chapter(title, claims.claim_list(own), claims.limits_box(own, caveats), said))
    overview = tag("div", *lines, css="overview")
    body = join([tag("p", READING, css="scope"), overview, bullets(notices, "warnings"), *chapters])
    out.mkdir(parents=True, exist_ok=True)
    (out / "index.html").write_text(page(f"fairtrial: the {profile} profile", body), encoding="utf-8")
    (out / "metrics.json").write_text(
        json.dumps({"profile": profile, **verdicts, "outcomes": outcomes}, indent=2) + "\n"
    )


def _read_claims(folder: Path) -> list[JudgedClaim]:
    tables = read_results(folder, ["claims", "comparisons"])[1]
    unit = units.unit_in(read_caveats(folder))
    rows = ([SimpleNamespace(**row) for row in table] for table in tables.values())
    return judged_claims(*(units.worded_rows(own, unit) for own in rows))


def _notice(caveat: Remark) -> str:
    if caveat.kind == SYNTHETIC:
        return caveat.text
    return RECURRING if caveat.kind in units.MAY_RECUR.values() else LIMITED


def _item(claim: Row, *, stated: bool) -> Html:
    named = not stated or claim.claim == POSITIVE_CONTROL
    text = words.capitalised(claim.claim.replace("_", " ")) if named else claim.statement
    return tag("li", claims.badge(claim.outcome), " ", tag("span", text), title=claims.statement(claim))
