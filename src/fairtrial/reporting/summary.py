"""One page and one metrics file for all trials."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any

from fairtrial.config import layout
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.protocol import ResolvedSpanningClaim, TrialStanding
from fairtrial.evaluation.result_files import read_results
from fairtrial.evaluation.rows import JudgedClaim, judged_claims
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.evaluation.verdicts.spanning import PooledPart
from fairtrial.reporting import bars, claims, protocol, units, words
from fairtrial.reporting.caveats import SYNTHETIC, read_caveats
from fairtrial.reporting.html import Html, bullets, chapter, join, page, tag
from fairtrial.reporting.names import Names
from fairtrial.reporting.spanning import Spanned

LIMITED = "Some trials have stand-in models, subsets, leaks or few runs. Each says so below, and in its report."
RECURRING = "Some trials have no patient ids, so patients may recur among their cases. Each says so in its report."
READING = (
    "A claim holds, is ruled out, or is open if the trial cannot tell. "
    "A positive control checks that a trial can find an effect that is known to be there."
)
UNMARKED = " Unless it says otherwise, a claim was fixed before results existed."
STATED_CLAIMS = 18  # more would not fit on one screen, so they go by their names
ByTrial = dict[str, dict[str, dict[str, Any]]]  # study -> trial -> claim
_NONE: Mapping[str, Any] = MappingProxyType({})


def summarise(
    profile: str,
    trials: list[tuple[str, str, str]],
    out: Path,
    standings: Mapping[str, TrialStanding] = _NONE,
    spanning: Mapping[str, ResolvedSpanningClaim] = _NONE,
    names: Mapping[str, Names] = _NONE,
) -> None:
    """Each trial is given as its study, its name and its title. `standings` and `names` go by STUDY.TRIAL."""
    titles = {f"{study}.{name}": title for study, name, title in trials}
    judged = {key: _read_claims(layout.RESULTS.joinpath(*key.split(".")), names.get(key, Names())) for key in titles}
    stated = sum(map(len, judged.values())) <= STATED_CLAIMS
    lines, chapters = [], []
    notices: list[str] = []
    verdicts: ByTrial = {}
    outcomes: ByTrial = {}
    recorded: ByTrial = {}
    for study, name, title in trials:
        own, standing = judged[f"{study}.{name}"], standings.get(f"{study}.{name}", TrialStanding())
        folder, rows = layout.RESULTS / study / name, [claim.row for claim in own]
        caveats, report = read_caveats(folder), f"../{folder.as_posix()}/report.html"
        verdicts.setdefault(study, {})[name] = {row.claim: row.verdict for row in rows}
        outcomes.setdefault(study, {})[name] = {row.claim: row.outcome for row in rows}
        recorded.setdefault(study, {})[name] = {key: protocol.metrics(one) for key, one in standing.claims.items()}
        notices += map(_notice, caveats)
        items = [_item(claim, standing, stated=stated) for claim in own] or [tag("li", "It makes no claim.")]
        items += [tag("li", protocol.withdrawn(standing))] if standing.withdrawn else []
        lines.append(tag("div", tag("a", title, href=report), tag("ul", *items, css="" if stated else "brief")))
        if own:
            said = claims.terms([claim.deciding.metric for claim in own], bars.LEGEND)
            listed = claims.claim_list(own, standings=standing.claims)
            chapters.append(chapter(title, listed, claims.limits_box(own, caveats), said))
    pooled = _spanned(spanning, judged)
    reading = READING + (UNMARKED if standings else "")
    overview = [*(claim.section(titles) for claim in pooled.values()), tag("div", *lines, css="overview")]
    body = join([tag("p", reading, css="scope"), *overview, bullets(notices, "warnings"), *chapters])
    metrics = {"profile": profile, **verdicts, "outcomes": outcomes, "protocol": recorded}
    metrics["claims"] = {name: claim.metrics() for name, claim in pooled.items()}
    out.mkdir(parents=True, exist_ok=True)
    (out / "index.html").write_text(page(f"fairtrial: the {profile} profile", body), encoding="utf-8")
    (out / "metrics.json").write_text(json.dumps(metrics, indent=2, allow_nan=False) + "\n")


def _spanned(spanning: Mapping[str, ResolvedSpanningClaim], judged: dict[str, list[JudgedClaim]]) -> dict[str, Spanned]:
    """The primary ones first."""
    rows = {f"{trial}.{claim.row.claim}": claim.comparisons for trial, own in judged.items() for claim in own}
    return {
        name: Spanned(
            one, [PooledPart(part, one.data_sets[part], row) for part in one.claim.parts for row in rows[part]]
        )
        for name, one in sorted(spanning.items(), key=lambda item: not item[1].claim.primary)
    }


def _read_claims(folder: Path, names: Names) -> list[JudgedClaim]:
    tables = read_results(folder, ["claims", "comparisons"])[1]
    unit = units.unit_in(read_caveats(folder))
    rows = ([SimpleNamespace(**row) for row in table] for table in tables.values())
    return judged_claims(*(names.rows(own, unit) for own in rows))


def _notice(caveat: Remark) -> str:
    if caveat.kind == SYNTHETIC:
        return caveat.text
    return RECURRING if caveat.kind in units.MAY_RECUR.values() else LIMITED


def _item(claim: JudgedClaim, trial: TrialStanding, *, stated: bool) -> Html:
    name, standing = claim.row.claim, trial.claims.get(claim.row.claim)
    named = not stated or name == POSITIVE_CONTROL
    text = words.capitalised(name.replace("_", " ")) if named else claims.heading(claim)
    marked = protocol.label(standing) if standing and not protocol.is_as_planned(standing) else ""
    return tag("li", claims.badge(claim.row.outcome), " ", tag("span", text, marked), title=claims.heading(claim))
