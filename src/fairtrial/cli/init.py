"""`fairtrial init`."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.pipeline.template import lay_out


def init(folder: Annotated[Path, typer.Argument(help="A new folder, or a project to bring up to date.")]) -> None:
    """Lay out a working pipeline that uses the installed package. Run it again after an upgrade or a clone."""
    for replaced, backup in lay_out(folder).items():
        print(f"{replaced} is replaced; the old one is kept as {backup}.")
    print(f"{folder} is ready. In it, run `dvc repro`.")
