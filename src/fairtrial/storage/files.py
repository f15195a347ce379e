"""Write a file whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
