"""Run a notebook's cells in this process, and write it with its outputs. The same inputs give the same bytes."""

import json
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from fairtrial.reporting.html import STYLE, Html, fragment, tag
from fairtrial.reporting.outline import Outline

_SHOWN: ContextVar[list[Html]] = ContextVar("shown")  # by the cell that `execute` is running


class Executed(NamedTuple):
    notebook: str  # the file's text, with its outputs
    body: Html  # of its page
    variables: dict[str, Any]  # as its last cell left them


def show(section: Html) -> None:
    """Display a section, in a report or in Jupyter."""
    if (shown := _SHOWN.get(None)) is not None:
        shown.append(section)
    else:
        from IPython.display import display

        display({"text/html": _markup(section)}, raw=True)


def notebook_text(notebook: dict[str, Any]) -> str:
    """As Jupyter saves one."""
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def execute(path: Path, **parameters: str) -> Executed:
    """The `parameters` replace the cell that has this tag."""
    notebook, outline = json.loads(path.read_bytes()), Outline()
    variables: dict[str, Any] = {}
    count, style = 0, f"<style>{STYLE}</style>"  # a notebook viewer needs the page's style too, once
    for cell in notebook["cells"]:
        if "parameters" in cell["metadata"].get("tags", []):
            cell["source"] = [f"{name} = {value!r}\n" for name, value in parameters.items()]
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            outline.add_markdown(source)
            continue
        count += 1
        shown = _run(source, f"<{path.name}, cell {count}>", variables)
        outline.add_outputs([section for section in shown if section])
        cell["execution_count"], cell["outputs"] = count, []
        for section in shown:
            data, style = {"text/html": style + _markup(section)}, ""
            cell["outputs"].append({"output_type": "display_data", "data": data, "metadata": {}})
    return Executed(notebook_text(notebook), outline.as_html(), variables)


def _run(source: str, name: str, variables: dict[str, Any]) -> list[Html]:
    shown: list[Html] = []
    token = _SHOWN.set(shown)
    try:
        exec(compile(source, name, "exec"), variables)
    finally:
        _SHOWN.reset(token)
    return shown


def _markup(section: Html) -> str:
    return (section or fragment(tag("p", section.why_empty, css="muted"))).markup
