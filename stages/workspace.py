"""Join this copy of the project to the installed package, and note the versions of the numerical libraries."""

import json

from fairtrial.config import layout
from fairtrial.pipeline import links
from fairtrial.storage.code import minor_versions


def main() -> None:
    links.link_package()
    links.write_beyond(layout.INSTALLED, [layout.PACKAGE, *links.library_records()], "The libraries are there.\n")
    layout.VERSIONS.write_text(json.dumps(minor_versions()) + "\n")
