"""One page and one metrics file for all trials."""

import json
from pathlib import Path

from fairtrial import layout
from fairtrial.evaluation.results import Evaluation
from fairtrial.reporting.caveats import SYNTHETIC, read_caveats
from fairtrial.reporting.html import Html, bullets, grid, join, page, tag
from fairtrial.reporting.verdicts import claim_lines, claims_section

LIMITED = "Trials with stand-in models, subsets, leaks or few seeds say so under their headings below."


def summarise(profile: str, trials: list[tuple[str, str, str]], out: Path) -> None:
    """Each trial is given as its study, its name and the study's title."""
    sections, notices = [], []
    lines: list[list[Html]] = []
    verdicts: dict[str, dict[str, dict[str, str]]] = {}
    outcomes: dict[str, dict[str, dict[str, str]]] = {}
    for study, name, study_title in trials:
        folder, title = layout.RESULTS / study / name, f"{study_title}: {name}"
        evaluation, caveats = Evaluation.read(folder), read_caveats(folder)
        verdicts.setdefault(study, {})[name] = dict(
            zip(evaluation.claims["claim"], evaluation.claims["verdict"], strict=True)
        )
        outcomes.setdefault(study, {})[name] = dict(
            zip(evaluation.claims["claim"], evaluation.claims["outcome"], strict=True)
        )
        report = f"../{folder.as_posix()}/report.html"
        lines += claim_lines(evaluation, tag("a", f"{title}.", href=report))
        notices += [caveat if caveat.kind == SYNTHETIC else LIMITED for caveat in caveats]
        link = tag("p", tag("a", "Full report", href=report))
        heading = tag("h2", title, id=f"{study}-{name}")
        sections += [heading, link, bullets(caveats, "warnings"), Html(claims_section(evaluation))]
    out.mkdir(parents=True, exist_ok=True)
    overview = grid(["Claim", "", "Difference (95% interval)", "Outcome"], lines, [2], "forest")
    body = join([bullets(notices, "warnings"), overview, *sections])
    (out / "index.html").write_text(page(f"fairtrial: the {profile} profile", body), encoding="utf-8")
    (out / "metrics.json").write_text(
        json.dumps({"profile": profile, **verdicts, "outcomes": outcomes}, indent=2) + "\n"
    )
