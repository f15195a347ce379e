"""`fairtrial use`."""

import io
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from ruamel.yaml import YAML

from fairtrial import layout
from fairtrial.errors import UserError
from fairtrial.settings import suggest


def use(
    name: Annotated[str, typer.Argument(help="A file in profiles/: demo, small or paper.")],
    data: Annotated[Path | None, typer.Option(help="Point each data set at DIR/<its name>, where that exists.")] = None,
) -> None:
    """Write a profile to params.yaml."""
    profiles = {path.stem: path.read_text(encoding="utf-8") for path in sorted(layout.PROFILES.glob("*.yaml"))}
    if not profiles:
        raise UserError(f"no {layout.PROFILES}/ here: run this in the project's root folder")
    if name not in profiles:
        raise UserError(f"unknown profile '{name}' ({suggest(name, profiles)})")
    text = profiles[name] if data is None else _pointed(profiles[name], data)

    if layout.PARAMS.exists():
        old = layout.PARAMS.read_bytes()
        if old.decode(errors="replace").replace("\r\n", "\n") not in (text, *profiles.values()):
            backup = next(path for n in count(1) if not (path := Path(f"params.yaml.{n}.bak")).exists())
            backup.write_bytes(old)
            print(f"The old params.yaml matched no profile, so it is kept as {backup}.")
    layout.PARAMS.write_text(text, encoding="utf-8")
    print(f"params.yaml now holds the profile {name}.")


def _pointed(profile: str, data: Path) -> str:
    if not data.is_dir():
        raise UserError(f"--data: the folder {data} does not exist")
    yaml = YAML()  # keeps comments and order
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    values = yaml.load(profile)
    for name, default in values["folders"].items():
        if (data / name).is_dir():
            values["folders"][name] = (data / name).as_posix()
        else:
            print(f"{data} has no folder {name}, so that data set stays at {default}.")
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue()
