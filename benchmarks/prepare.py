"""`prepare` on full-size JPEGs against a plain Pillow open-and-resize loop, and its memory at ten times the images."""

import argparse
from itertools import cycle
from pathlib import Path

from PIL import Image
from timing import in_turns, peak_megabytes

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import ClassFolders
from fairtrial.storage import store

SIDE = 224


def copies(sources: list[Path], count: int, folder: Path) -> Path:
    for number, source in zip(range(count), cycle(sources)):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        # A byte after the end marker makes each file, and so each subject, distinct.
        (folder / f"{number % 2}/{number}.jpg").write_bytes(source.read_bytes() + str(number).encode())
    return folder


def ours(folder: Path) -> None:
    settings = ClassFolders(reader="folders", dataset="own", image_size=SIDE)
    prepare(settings, Folder(folder), folder.with_suffix(".cohort"))


def plain(folder: Path) -> list[Image.Image]:
    return [Image.open(file).convert("RGB").resize((SIDE, SIDE)) for file in folder.glob("*/*")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jpegs", type=Path, nargs="+")
    sources = parser.parse_args().jpegs
    with store.temporary() as scratch:
        few, many = (copies(sources, count, scratch / str(count)) for count in (40, 400))
        slow, fast = in_turns(1, lambda: plain(few), lambda: ours(few))
        print(f"{Image.open(sources[0]).size}: Pillow {slow:.2f} s, prepare {fast:.2f} s, {slow / fast:.1f}x")
        print(f"peak at 40 and 400 images: {peak_megabytes(ours, few):.0f} and {peak_megabytes(ours, many):.0f} MB")
