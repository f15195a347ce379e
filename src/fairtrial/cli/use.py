"""`fairtrial use`."""

import io
from pathlib import Path
from typing import Annotated

import typer
from ruamel.yaml import YAML

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.pipeline import leftovers
from fairtrial.pipeline.template import back_up
from fairtrial.storage.files import whole_file


def use(
    name: Annotated[str, typer.Argument(help="A file in profiles/: demo, small, skin, gpu or paper.")],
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
        old = layout.PARAMS.read_text(encoding="utf-8", errors="replace")
        if old not in (text, *profiles.values()):
            print(f"The old params.yaml matched no profile, so it is kept as {back_up(layout.PARAMS)}.")
        # Two profiles may have trials of one name.
        if old != text and (folder := leftovers.retire_results(current=[])):
            print(f"The results of the old params have moved to {folder}.")
    if layout.PARAMS.is_symlink():  # what it leads to, such as a profile, is not ours to replace
        layout.PARAMS.unlink()
    with whole_file(layout.PARAMS) as draft:
        draft.write_text(text, encoding="utf-8")
    print(f"params.yaml now holds the profile {name}.")


def _pointed(profile: str, data: Path) -> str:
    if not data.is_dir():
        raise UserError(f"--data: the folder {data} does not exist")
    yaml = YAML()  # keeps comments and order
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    values = yaml.load(profile)
    folders, downloads = dict(values.get("folders", {})), values.get("downloads", {})
    for name in [*folders, *downloads]:
        if (data / name).is_dir():
            folders[name] = (data / name).as_posix()
            downloads.pop(name, None)
        else:
            fate = f"stays at {folders[name]}" if name in folders else "will be downloaded"
            print(f"{data} has no folder {name}, so that data set {fate}.")
    values.insert(1, "folders", folders)
    if not downloads:
        values.pop("downloads", None)
    text = io.StringIO()
    yaml.dump(values, text)
    return text.getvalue()
