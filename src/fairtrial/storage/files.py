"""Write a file whole or not at all, and where git does not take it."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairtrial.config.errors import UserError


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A scratch folder that git ignores, as a killed process leaves it behind with whatever it holds."""
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=parent) as folder:
        Path(folder, ".gitignore").write_text("*\n")
        (inner := Path(folder, "draft")).mkdir()
        yield inner


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place unless the block fails."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which a rename would destroy
        yield path
        return
    target = path.resolve()  # a link stays a link
    try:
        with draft_folder(target.parent) as folder:
            draft = folder / target.name
            yield draft
            # Some libraries write files that only their owner can read. The folder's .gitignore has the usual mode.
            shutil.copymode(target if target.exists() else folder.parent / ".gitignore", draft)
            draft.replace(target)
    except OSError as error:
        if error.errno is None or (error.filename and ".draft-" not in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def keep_out_of_git(path: Path) -> None:
    """Have the repository around a file or folder of patient data ignore it, whether or not it exists yet.

    It is listed in the clone's own `info/exclude`. A `.gitignore` would be committed, and a name can tell much.
    """
    path = path.resolve()
    top = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    if top is None:
        return
    inner = path.relative_to(top).as_posix()
    if _git(top, "check-ignore", "--", f"./{inner}").returncode == 0:
        return
    listed = top / (_git(top, "rev-parse", "--git-path", "info/exclude").stdout.strip() or ".git/info/exclude")
    listed.parent.mkdir(exist_ok=True)
    with listed.open("a", encoding="utf-8", errors="surrogateescape") as file:
        file.write("\n# Patient data, from fairtrial.\n/" + re.sub(r"([\\*?\[\] ])", r"\\\1", inner) + "\n")
    if _git(top, "check-ignore", "--", f"./{inner}").returncode == 1:
        raise UserError(
            f"{path} would hold patient data, but git tracks it, or a `!` in a .gitignore takes it in: "
            "choose another place"
        )
    print(f"note: git now ignores {inner}, as it holds patient data.", file=sys.stderr)


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Its status is over 1 if git cannot answer, as in a container that lacks it."""
    if not shutil.which("git"):
        return subprocess.CompletedProcess(arguments, 127, "")
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, errors="surrogateescape")
