"""The local pages in data/sheets, which alone may show a patient's image, id or text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairtrial.storage.files import whole_file


@contextmanager
def local_file(path: Path) -> Iterator[Path]:
    """Git ignores the file's folder, whatever the project's own list says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (ignored := path.parent / ".gitignore").exists():
        ignored.write_text("*\n")
    with whole_file(path) as draft:
        yield draft
