"""A study's notebook: the outline that all trials share, around the sections in the study's own `report.md`."""

import re

from nbformat import v4, writes

from fairtrial.storage.digests import PACKAGE

OUTLINE = PACKAGE / "pipeline/outline.md"
OWN_SECTIONS = re.compile(r"<!-- study -->\n(.*)<!-- end -->\n", re.DOTALL)  # those of a study with no report.md
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


def text_and_code(study: str) -> tuple[str, str]:
    """The notebook's file, and its code cells as one script."""
    before, default, after = OWN_SECTIONS.split(OUTLINE.read_text(encoding="utf-8").replace("STUDY", study))
    own = PACKAGE / "studies" / study / "report.md"
    outline = before + (own.read_text(encoding="utf-8") if own.is_file() else default) + after
    parts = re.split(r"^```python\n(.*?)^```$", outline, flags=re.DOTALL | re.MULTILINE)  # prose, code, prose, ...
    cells = [v4.new_code_cell('name = ""', metadata={"tags": ["parameters"]})]
    for place, part in enumerate(parts):
        if part.strip():
            cells.append(v4.new_code_cell(part.strip()) if place % 2 else v4.new_markdown_cell(part.strip()))
    for place, cell in enumerate(cells):
        cell.id = f"cell-{place}"
    notebook = v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL, "language_info": {"name": "python"}})
    return writes(notebook) + "\n", "\n".join(parts[1::2])
