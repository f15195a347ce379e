"""A study's notebook: the outline that all trials share, around the sections in the study's own `report.md`."""

import re
from typing import Any

from fairtrial.reporting.notebook import notebook_text
from fairtrial.storage.code import PACKAGE

OUTLINE = PACKAGE / "pipeline/outline.md"
OWN_SECTIONS = re.compile(r"<!-- study -->\n(.*)<!-- end -->\n", re.DOTALL)  # those of a study with no report.md
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def text_and_code(study: str) -> tuple[str, str]:
    """The notebook's file, and its code cells as one script."""
    before, default, after = OWN_SECTIONS.split(OUTLINE.read_text(encoding="utf-8").replace("STUDY", study))
    own = PACKAGE / "studies" / study / "report.md"
    outline = before + (own.read_text(encoding="utf-8") if own.is_file() else default) + after
    parts = re.split(r"^```python\n(.*?)^```$", outline, flags=re.DOTALL | re.MULTILINE)  # prose, code, prose, ...
    cells = [_cell("code", 'name = ""') | {"metadata": {"tags": ["parameters"]}}]
    cells += [_cell("code" if place % 2 else "markdown", part) for place, part in enumerate(parts) if part.strip()]
    notebook = {
        "cells": [cell | {"id": f"cell-{place}"} for place, cell in enumerate(cells)],
        "metadata": {"kernelspec": KERNEL, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return notebook_text(notebook), "\n".join(parts[1::2])


def _cell(kind: str, source: str) -> dict[str, Any]:
    cell = {"cell_type": kind, "metadata": {}, "source": source.strip().splitlines(keepends=True)}
    return cell | ({"execution_count": None, "outputs": []} if kind == "code" else {})
