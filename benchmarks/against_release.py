"""`dvc repro` with this code against another checkout's: `python benchmarks/against_release.py CHECKOUT`.

The environment needs the packages of both, and the models must have been downloaded.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from projects import ROOT, call, demo


def write_images(folder: Path) -> Path:
    """120 images of 32 px, of which every second has a bright patch."""
    folder.mkdir()
    rows = ["image,label,sex"]
    for number, image in enumerate(np.random.default_rng(0).integers(180, size=(120, 32, 32, 3), dtype=np.uint8)):
        image[8:20, 8:20] += np.uint8(40 * (number % 2))
        Image.fromarray(image).save(folder / f"{number}.png")
        rows.append(f"{number}.png,{number % 2},{'female' if number % 4 < 2 else 'male'}")
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return folder / "labels.csv"


def tiny_trial(checkout: Path, folder: Path, table: Path) -> dict[str, float]:
    columns = ["--image", "image", "--label", "label", "--group", "sex", "--image-size", 32]
    seconds = {"fairtrial new": call(checkout, folder, "fairtrial", "new", ".", "--table", table, *columns)}
    seconds["120 tiny images"] = call(checkout, folder, "dvc", "repro")
    params = folder / "params.yaml"
    params.write_text(params.read_text().replace("margin: 0.05", "margin: 0.06"))
    return seconds | {"after an edit to a margin": call(checkout, folder, "dvc", "repro")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="of the tiny trial")
    parser.add_argument("--demos", type=int, default=1, help="repeats of the demo")
    options = parser.parse_args()
    sides = {"theirs": options.checkout.resolve(), "ours": ROOT}
    times: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        table = write_images(Path(scratch, "images"))
        for turn in range(max(options.repeats, options.demos)):  # in turns, so that a drift in speed touches both
            for side, checkout in sides.items():
                seconds = (
                    tiny_trial(checkout, Path(scratch, f"tiny-{side}{turn}"), table) if turn < options.repeats else {}
                )
                if turn < options.demos:
                    seconds["the demo"] = demo(checkout, Path(scratch, f"demo-{side}{turn}"))
                for work, value in seconds.items():
                    times.setdefault(work, {}).setdefault(side, []).append(value)
    for work, own in times.items():
        theirs, ours = (statistics.median(own[side]) for side in sides)
        print(f"{work}: {ours:.1f} s against {theirs:.1f} s, {ours / theirs:.2f} of the time")


if __name__ == "__main__":
    main()
