"""Lay out a project that uses the installed package, and notice when an upgrade has outdated it."""

import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.pipeline import links
from fairtrial.storage.code import PACKAGE
from fairtrial.storage.digests import digest, file_digest
from fairtrial.storage.files import whole_file

LINK = layout.PACKAGE
STAMP = Path("stages/.version")
# The first belong to this version of fairtrial and follow it; the others are the user's once they exist.
OURS = ("dvc.yaml", "stages", "notebooks", "params.schema.json")
YOURS = ("profiles", "methods", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", ".gitattributes")


def template(names: tuple[str, ...]) -> dict[Path, Path]:
    """The files of a new project, each with its source: inside a wheel, or around an editable install."""
    package = PACKAGE.resolve()
    root = package / "template" if (package / "template").is_dir() else package.parents[1]
    files = [file for name in names for file in (root / name, *sorted((root / name).glob("*"))) if file.is_file()]
    return {file.relative_to(root): file for file in files}


def template_version() -> str:
    return digest([file_digest(file) for file in template(OURS).values()])


def outdated() -> list[str]:
    """After an upgrade, an old dvc.yaml may not list all the code that its stages use."""
    if LINK.is_symlink() and STAMP.is_file() and STAMP.read_text().strip() != template_version():
        return ["this project was laid out by another version of fairtrial: run `fairtrial init .`"]
    return []


def back_up(file: Path) -> Path:
    backup = next(path for n in count(1) if not (path := file.with_name(f"{file.name}.{n}.bak")).exists())
    _write(backup, file.read_bytes())
    return backup


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as draft:
        draft.write_bytes(content)


def _add_lines(path: Path, lines: list[bytes]) -> None:
    """Those that the file lacks. What it has stays, byte for byte."""
    content = path.read_bytes()
    if missing := [line for line in lines if line not in content.splitlines()]:
        _write(path, b"\n".join([content.removesuffix(b"\n"), *missing, b""]))


def require_posix() -> None:
    if sys.platform == "win32":
        raise UserError(
            "the pipeline's stages need Linux or macOS. On Windows, run them in WSL; `audit` works as it is"
        )


def lay_out(folder: Path) -> dict[Path, Path]:
    """Make or update a project. Returns each file that was replaced, with its backup."""
    import dvc  # noqa: F401 - a light install has neither DVC nor the files of a project

    require_posix()
    link = folder / LINK
    if link.exists() and not link.is_symlink():
        raise UserError(f"{link} is a real folder, so this is a checkout of fairtrial and needs no init")
    if not shutil.which("git"):
        raise UserError("DVC needs git, which is not on PATH")
    ours, yours = template(OURS), template(YOURS)
    present = [name for name in ours if (folder / name).exists()]
    changed = [name for name in present if (folder / name).read_bytes() != ours[name].read_bytes()]
    if changed and not (folder / STAMP).exists():
        raise UserError(f"{folder} holds a {changed[0]} of its own, which a project would replace: choose a new folder")
    backups = {name: back_up(folder / name) for name in changed}
    for name, source in (ours | yours | {layout.PARAMS: yours[layout.PROFILES / "demo.yaml"]}).items():
        if name in changed or not (folder / name).exists():
            _write(folder / name, source.read_bytes())
    # Patient data must stay out of git, also in a folder that had its own list.
    for name, extra in (
        (Path(".gitignore"), [f"/{LINK.as_posix()}".encode()]),
        (Path(".dvcignore"), []),
        (Path(".gitattributes"), []),
    ):
        _add_lines(folder / name, [*yours[name].read_bytes().splitlines(), *extra])
    _write(folder / STAMP, f"{template_version()}\n".encode())
    (folder / layout.INSTALLED.parent).unlink(missing_ok=True)  # it may lead through another environment
    links.link(link, PACKAGE.resolve())  # so that DVC sees an upgrade as a change of code
    if not (folder / ".git").exists():
        subprocess.run(["git", "init", "--quiet", str(folder)], check=True)
    return backups
