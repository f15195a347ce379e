"""What limits a whole trial, and the files that carry it from the trial's report to the summary."""

import json
from pathlib import Path

from fairtrial.config.remarks import Remark, as_pairs, from_pairs

SYNTHETIC, STAND_IN, MIXED_RUNS = "synthetic data", "stand-in model", "mixed runs"
EXTERNAL_IDS, ENLARGED = "external cohort", "enlarged images"


def caveat(kind: str, detail: str) -> Remark:
    return Remark(kind, f"{kind.capitalize()}: {detail}.")


def write_caveats(caveats: list[Remark], folder: Path) -> None:
    (folder / "caveats.json").write_text(json.dumps([caveat.text for caveat in caveats], indent=2) + "\n")
    (folder / "remarks.json").write_text(json.dumps(as_pairs(caveats), indent=2) + "\n")


def read_caveats(folder: Path) -> list[Remark]:
    if (folder / "remarks.json").exists():
        return from_pairs(json.loads((folder / "remarks.json").read_bytes()))
    return [Remark.untyped(text) for text in json.loads((folder / "caveats.json").read_bytes())]  # earlier results
