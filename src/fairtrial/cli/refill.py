"""`fairtrial refill`."""

from fairtrial.config import layout


def refill() -> None:
    """Put pulled reports, vectors and runs into the store. Run it after `dvc pull`, before changing any params."""
    from fairtrial.storage.store import Records
    from fairtrial.storage.text_files import Vectors, pack_report, read_reports
    from fairtrial.training.result import stored
    from fairtrial.trials.outputs import read_runs

    reports, vectors, runs = 0, 0, 0
    for path in layout.REPORTS.glob("*/*.parquet"):
        table = read_reports(path)
        values = {row.key: pack_report(row.text, row.finish) for row in table.itertuples() if row.key}
        Records("reports").add(values)
        reports += len(values)
    for path in layout.VECTORS.glob("*/*.safetensors"):
        made = Vectors.read(path)
        Records("vectors").add({key: row.tobytes() for key, row in zip(made.keys, made.distinct, strict=True)})
        vectors += len(made.keys)
    for record in layout.RUNS.glob("*/*/runs.json"):
        for run in read_runs(record.parent, layout.MODELS / record.parent.relative_to(layout.RUNS)):
            stored(run.key, lambda run=run: run.result, weights=bool(run.result.weights))  # type: ignore[misc]
            runs += 1
    print(f"The store holds these outputs' {reports:,} reports, {vectors:,} vectors and {runs:,} runs.")
