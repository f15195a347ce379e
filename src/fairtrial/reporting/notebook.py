"""Execute a notebook with papermill and render it, such that the same inputs give the same bytes."""

import tempfile
from pathlib import Path
from typing import Any

import nbformat
import papermill
from IPython.display import display
from traitlets.config import Config

from fairtrial.config.errors import UserError
from fairtrial.reporting.html import STYLE, Html, Nothing, page
from fairtrial.reporting.outline import Outline


def show(markup: str) -> None:
    """Display a section in a notebook."""
    about = {"figures": Html(markup).figures, "empty": isinstance(markup, Nothing) or not markup}
    display({"text/html": str(markup)}, raw=True, metadata=about)


def render(source: Path, parameters: dict[str, Any], title: str, folder: Path) -> Html:
    """Write report.ipynb and report.html, and return the page with its figures."""
    with tempfile.TemporaryDirectory() as scratch:
        # Over sockets in a private folder, so that the kernel opens no port.
        config = Config(KernelManager={"transport": "ipc", "ip": f"{scratch}/kernel"})
        try:
            notebook = papermill.execute_notebook(
                str(source),
                f"{scratch}/{source.name}",
                parameters,
                request_save_on_cell_execute=False,
                progress_bar=False,
                config=config,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == UserError.__name__:
                raise UserError(error.evalue) from None
            raise

    del notebook.metadata["papermill"]
    outline = Outline()
    for place, cell in enumerate(notebook.cells):
        cell.id, cell.metadata = f"cell-{place}", {"tags": cell.metadata.get("tags", [])}  # without the run's times
        if cell.cell_type == "markdown":
            outline.add_markdown(cell.source)
            continue
        cell.outputs = [output for output in cell.outputs if "text/html" in output.get("data", {})]
        outline.add_outputs([one for output in cell.outputs if (one := _shown(output))])
    # A notebook viewer needs the page's style too.
    first = next(output for cell in notebook.cells for output in cell.get("outputs", []))
    first.data["text/html"] = f"<style>{STYLE}</style>{first.data['text/html']}"

    folder.mkdir(parents=True, exist_ok=True)
    nbformat.write(nbformat.from_dict(notebook), folder / "report.ipynb")
    body = outline.as_html()
    html = page(title, body)
    (folder / "report.html").write_text(html, encoding="utf-8")
    return Html(html, body.figures)


def _shown(output: Any) -> Html:
    figures, empty = output.metadata.pop("figures", []), output.metadata.pop("empty", False)
    return Html() if empty else Html(output.data["text/html"], map(tuple, figures))
