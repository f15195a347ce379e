"""Write the folder `paper/`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from fairtrial.reporting import finding_map
from fairtrial.reporting.claims import NOTE_LEAD, limits
from fairtrial.reporting.figures import as_svg, save_pdf, styled
from fairtrial.reporting.html import Drawing
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper import results_text
from fairtrial.reporting.paper.checklist import checklist
from fairtrial.reporting.paper.curves import curve_plot
from fairtrial.reporting.paper.figures import Plate, forest, group_plot, map_plot
from fairtrial.reporting.paper.flow import flow_plot
from fairtrial.reporting.paper.formats import as_latex, as_markdown
from fairtrial.reporting.paper.manuscript import Manuscript, as_plain_text
from fairtrial.reporting.paper.tables import tables
from fairtrial.storage.files import whole_file

TABLES = "cohort|results|claims|findings|groups|gaps|detection|clinical|adjusted|confusion|ranking"
OUR_FILES = re.compile(
    rf"({TABLES})\.(md|tex)|(flow|forest|curves|groups|findings)\.(pdf|svg)|figure-\d+-.*\.svg|model-card-.*\.md"
    r"|(methods|results)\.txt|manuscript\.(tex|rtf)|references\.bib|checklist\.md"
)


def may_replace(folder: Path) -> bool:
    """Whether the folder is new, or holds nothing but an earlier export."""
    names = {file.name for file in folder.glob("*")}
    ours = {"methods.txt", "groups.md"} <= names and all(map(OUR_FILES.fullmatch, names))
    return not folder.is_file() and (not names or ours)


@styled()
def write_paper(
    judged: Judged, drawings: Sequence[Drawing], folder: Path, model_cards: Mapping[str, str] = MappingProxyType({})
) -> None:
    """`drawings` are the report's figures, which are saved one by one. `model_cards` go by the names of their files."""
    plates = _plates(judged)
    files = {f"{name}.svg": as_svg(plate.figure) for name, plate in plates.items()}
    files |= _texts(judged, {name: plate.caption for name, plate in plates.items()}) | dict(model_cards)
    for place, (caption, drawing) in enumerate(drawings, 1):
        slug = "-".join(re.findall(r"[a-z0-9]+", caption.lower()))[:80]
        files[f"figure-{place:02d}-{slug}.svg"] = drawing
    present = [*files, *(["model-card-*.md"] if model_cards else [])]
    present += [f"methods: {heading}" for heading in judged.method_sections]
    files["checklist.md"] = checklist([*present, *(f"results: {heading}" for heading in results_text.sections(judged))])

    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.iterdir():
        if OUR_FILES.fullmatch(earlier.name):
            earlier.unlink()
    for name, text in files.items():
        with whole_file(folder / name) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace", newline="\n")
    for name, plate in plates.items():
        with whole_file(folder / f"{name}.pdf") as draft:
            save_pdf(plate.figure, draft)


def _plates(judged: Judged) -> dict[str, Plate]:
    maps = finding_map.maps(judged)
    plates = {
        "flow": flow_plot(judged),
        "forest": forest(judged) if judged.claims else None,
        "curves": curve_plot(judged),
        "groups": group_plot(judged),
        "findings": map_plot(judged, maps[0]) if maps else None,
    }
    return {name: plate for name, plate in plates.items() if plate}


def _texts(judged: Judged, captions: Mapping[str, str]) -> dict[str, str]:
    found, results = tables(judged), results_text.sections(judged)
    methods = {heading: [text] for heading, text in judged.method_sections.items()}
    manuscript = Manuscript(judged.title, {"Methods": methods, "Results": results}, found, captions, judged.references)
    files = dict(zip(("manuscript.tex", "references.bib"), manuscript.as_latex(), strict=True))
    files["manuscript.rtf"] = manuscript.as_rtf()
    files["methods.txt"] = as_plain_text(
        {heading: [text] for heading, text in judged.methods.items()}, judged.references
    )
    files["results.txt"] = as_plain_text(results, judged.references)
    # A table in Markdown is passed on alone, so it carries the limits that a manuscript has in its text.
    warnings = [f"{lead}: {details}" for lead, details in limits(judged.claims, judged.cautions(judged.arms))]
    for name, table in found.items():
        unsaid = [text for text in warnings if text.removeprefix(f"{NOTE_LEAD}: ") not in table.notes]
        files[f"{name}.md"] = as_markdown(replace(table, notes=[*table.notes, *unsaid]))
        files[f"{name}.tex"] = as_latex(table)
    return files
