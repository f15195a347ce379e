"""Put the work that a project's outputs hold into the store, so that a teammate's is not done again."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.storage import store
from fairtrial.storage.digests import digest, file_state
from fairtrial.storage.run_records import every_run

# The libraries are imported late: before most stages, there is nothing new.


def refill() -> Counter[str]:
    """How many reports, vectors, features and runs the outputs hold."""
    counts: Counter[str] = Counter()
    for kind, path, put in _outputs():
        counts[kind] += put(path)
    return counts


def refill_new() -> None:
    """Each stage begins with this, since DVC removes an output before the stage that would have use for it."""
    for kind, path, put in _outputs():
        files = [path, *(sorted(_models_of(path).glob("*")) if kind == "runs" else [])]
        seen = store.root() / "refilled" / digest(path.as_posix(), list(map(file_state, files)))
        if not seen.exists():
            with suppress(OSError, ValueError, UserError):  # what was half pulled or half written is computed again
                put(path)
                seen.parent.mkdir(parents=True, exist_ok=True)
                seen.touch()


def _outputs() -> Iterator[tuple[str, Path, Callable[[Path], int]]]:
    yield from (("reports", path, _reports) for path in layout.REPORTS.glob("*/[!.]*.parquet"))
    yield from (("vectors", path, _vectors) for path in layout.VECTORS.glob("*/[!.]*.safetensors"))
    yield from (("features", path, _features) for path in layout.FEATURES.glob("*/*/*/images.json"))
    yield from (("runs", path, _runs) for path in layout.RUNS.glob("*/*/runs.json"))


def _reports(path: Path) -> int:
    from fairtrial.storage.text_files import pack_report, read_reports

    values = {row.key: pack_report(row.text, row.finish) for row in read_reports(path).itertuples() if row.key}
    store.Records("reports").add(values)
    return len(values)


def _vectors(path: Path) -> int:
    from fairtrial.storage.text_files import Vectors

    made = Vectors.read(path)
    store.Records("vectors").add({key: row.tobytes() for key, row in zip(made.keys, made.distinct, strict=True)})
    return len(made.keys)


def _features(path: Path) -> int:
    from fairtrial.storage.feature_files import FeatureFile

    return FeatureFile(path.parent.name).refill(path.parent)


def _runs(record: Path) -> int:
    from fairtrial.storage.model_files import read_model_card
    from fairtrial.training.result import find

    keys, models = [run["key"] for run in every_run(record.parent)], _models_of(record)
    saved = [read_model_card(path)["key"] for path in models.glob("[!.]*.safetensors")]
    if not all(find(key, weights=key in saved) for key in keys):
        from fairtrial.trials.outputs import store_runs

        store_runs(record.parent, models)
    return len(keys)


def _models_of(record: Path) -> Path:
    return layout.MODELS / record.parent.relative_to(layout.RUNS)
