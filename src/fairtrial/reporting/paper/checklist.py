"""TRIPOD+AI and CLAIM 2024, item by item: where this export answers each, and what the authors must add."""

import csv
from collections.abc import Collection
from pathlib import Path

from fairtrial.evaluation.rows import grouped

ITEMS = Path(__file__).with_name("checklist.csv")
GUIDELINES = {
    "TRIPOD+AI": "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement. BMJ 2024;385:e078378.",
    "CLAIM 2024": "Tejani AS, et al. Checklist for Artificial Intelligence in Medical Imaging (CLAIM): 2024 update. "
    "doi:10.1148/ryai.240300.",
}
OPENING = """# Reporting checklists

Each item says where this folder answers it, and what only you can add. The topics are in our own words, so fill in the
journal's own form from the published lists. `methods: Data` is that paragraph of methods.txt, and likewise `results:`.
"""


def checklist(present: Collection[str]) -> str:
    """`present` has the export's files and paragraphs. An item names no place that this export lacks."""
    with ITEMS.open(encoding="utf-8", newline="") as file:
        items = grouped(csv.DictReader(file, delimiter="|"), lambda item: item["guideline"])
    parts = [OPENING]
    for guideline, own in items.items():
        parts.append(f"\n## {guideline}\n\n{GUIDELINES[guideline]}\n\n| Item | Topic | Answered in | You must add |\n")
        parts.append("|---|---|---|---|\n")
        for item in own:
            places = [place for place in item["places"].split("; ") if place in present]
            to_add = item["to add"] or "Nothing." if places else item["without"] or "All of it."
            parts.append(f"| {item['item']} | {item['topic']} | {'; '.join(places) or 'nowhere'} | {to_add} |\n")
    return "".join(parts)
