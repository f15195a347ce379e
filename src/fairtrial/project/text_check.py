"""What `fairtrial check` asks of the models and servers that write reports."""

from collections.abc import Iterator

from fairtrial.config.settings import sections_in
from fairtrial.models.weights import Weights
from fairtrial.pipeline.validation import Project
from fairtrial.project.previews import prepared
from fairtrial.storage.store import Records
from fairtrial.text.describe import report_keys
from fairtrial.text.server import try_server
from fairtrial.text.settings import Local, Served


def check_text(project: Project) -> Iterator[str]:
    """A reporter may be too large to load, so its weights are only looked up."""
    asked = set()
    for name, text in project.text.items():
        for part in sections_in(text):
            with project.noting():
                if isinstance(part, Weights):
                    part.require("config.json")
                elif isinstance(part, Served) and _is_done(project, name, part):
                    yield f"All reports of {name} by {part.served_name} are stored, so they need no server."
                elif isinstance(part, Served) and part.served_name not in asked:
                    asked.add(part.served_name)
                    yield try_server(part)
                elif isinstance(part, Local) and part.tile:
                    from fairtrial.text.local import tiling

                    tiling(part)


def _is_done(project: Project, name: str, reporter: Served) -> bool:
    if name not in project.cohorts or (cohort := prepared(name, project.cohorts[name])) is None:
        return False
    keys = set(report_keys(cohort, reporter))
    return Records("reports").find(keys).keys() == keys
