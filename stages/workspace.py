"""Join this copy of the project to the installed package."""

from fairtrial.config import layout
from fairtrial.pipeline import links


def main() -> None:
    links.link_package()
    layout.WORKSPACE.mkdir(parents=True, exist_ok=True)
    (layout.WORKSPACE / "ready").write_text("The stage `workspace` has run in this copy.\n")
