"""`runs.json`: the key, settings and description of each of a trial's runs."""

import json
from pathlib import Path
from typing import Any

from fairtrial.storage import formats, migrations


def write_record(folder: Path, record: dict[str, Any]) -> None:
    (folder / "runs.json").write_text(json.dumps({"format": formats.VERSIONS["runs"], **record}, indent=1) + "\n")


def read_record(folder: Path) -> dict[str, Any]:
    record = json.loads((folder / "runs.json").read_bytes())
    return migrations.runs_record(record, formats.require("runs", record.get("format"), folder))


def every_run(folder: Path) -> list[dict[str, Any]]:
    """With the models that were saved after a cross-validation, which are runs of their own."""
    record = read_record(folder)
    return [*record["runs"], *record["finals"]]
