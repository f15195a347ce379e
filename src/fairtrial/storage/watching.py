"""Notice that files were edited while work was done on them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import file_state

UNWATCHED = ("__pycache__", ".DS_Store")  # as in .dvcignore


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Fail if one of these files, or anything in these folders, is written to in the meantime.

    DVC records a stage's deps as they are when it ends, so it would take old outputs for those of the new inputs.
    """
    paths = list(paths)
    before = _states(paths)
    yield
    if changed := sorted({file for file, _ in before ^ _states(paths)}):
        more = f" and {len(changed) - 1:,} more" if len(changed) > 1 else ""
        raise UserError(
            f"{changed[0]}{more} changed while the stage ran, so its outputs are not recorded. "
            "Run it again: finished work that still applies is in the store."
        )


def _states(paths: list[Path]) -> set[tuple[Path, tuple[int, int, int]]]:
    states = set()
    for path in paths:
        for file in _files_in(path) if path.is_dir() else [path]:
            with suppress(FileNotFoundError):
                states.add((file, file_state(file)))
    return states


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        # DVC passes over any project that lies in a dep.
        folders[:] = [name for name in folders if name not in UNWATCHED and not Path(parent, name, ".dvc").is_dir()]
        yield from (Path(parent, name) for name in files if name not in UNWATCHED)
