"""One page and one metrics file for all trials."""

import json
from pathlib import Path

from fairtrial import layout
from fairtrial.evaluation.results import Evaluation
from fairtrial.reporting.html import Html, bullets, grid, join, page, tag
from fairtrial.reporting.verdicts import claims_section


def write_summary(profile: str, trials: list[tuple[str, str]], out: Path) -> None:
    sections, lines, synthetic = [], [], []
    verdicts: dict[str, dict[str, dict[str, str]]] = {}
    for study, name in trials:
        folder, title = layout.RESULTS / study / name, f"{layout.STUDIES[study]}: {name}"
        evaluation, caveats = Evaluation.read(folder), json.loads((folder / "caveats.json").read_bytes())
        verdicts.setdefault(study, {})[name] = dict(
            zip(evaluation.claims["claim"], evaluation.claims["verdict"], strict=True)
        )
        for claim in evaluation.claims.itertuples():
            badge = tag("span", claim.verdict, css=f"badge {claim.verdict}")
            lines.append([join([tag("a", title, href=f"#{study}-{name}"), ". ", claim.statement]), badge])
        synthetic += [caveat for caveat in caveats if caveat.startswith("Synthetic")]
        link = tag("p", tag("a", "Full report", href=f"../{folder.as_posix()}/report.html"))
        heading = tag("h2", title, id=f"{study}-{name}")
        sections += [heading, link, bullets(caveats, "warnings"), Html(claims_section(evaluation))]
    out.mkdir(parents=True, exist_ok=True)
    body = join([bullets(synthetic, "warnings"), grid(["Claim", "Verdict"], lines, []), *sections])
    (out / "index.html").write_text(page(f"fairtrial: the {profile} profile", body), encoding="utf-8")
    (out / "metrics.json").write_text(json.dumps({"profile": profile, **verdicts}, indent=2) + "\n")
