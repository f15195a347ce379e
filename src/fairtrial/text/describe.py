"""One report per image, made once. A model sees the pixels and the prompt, never a label or a file name."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.storage.store import Records
from fairtrial.storage.text_files import pack_report
from fairtrial.text.refusals import is_refusal
from fairtrial.text.settings import Local, Planted, Reporter, Served, Supplied, resolved

# Reports are data that servers cannot reproduce, so their keys ignore the code. Raise this when a change to an engine
# alters what it writes.
RECIPE = 1

# images by key -> batches of {key: (text, finish reason)}
Engine: TypeAlias = Callable[[Mapping[str, np.ndarray]], Iterator[dict[str, tuple[str, str]]]]


def describe(cohort: Cohort, reporter: Reporter) -> pd.DataFrame:
    if isinstance(reporter, Supplied):
        if (cohort.cases["note"] == "").all():
            raise UserError(
                "engine: notes, but the cohort has none. Name a table of reports under the cohort's `notes`"
            )
        reports = pd.DataFrame({"text": cohort.cases["note"], "finish": "stop", "key": ""})
    elif isinstance(reporter, Planted):
        reports = pd.DataFrame({"text": planted_notes(cohort, reporter.signal), "finish": "stop", "key": ""})
    else:
        reporter = resolved(reporter)
        prompt = reporter.prompt_for(cohort.classes)
        keys = report_keys(cohort, reporter)
        records = Records("reports")
        stored = records.find(keys)
        missing = {key: image for key, image in zip(keys, cohort.images, strict=True) if key not in stored}
        print(f"reports: {len(stored)} stored, {len(missing)} to write")
        if missing:
            if isinstance(reporter, Local):
                from fairtrial.text.local import local_engine

                engine = local_engine(reporter, prompt)
            else:
                from fairtrial.text.server import server_engine

                engine = server_engine(reporter, prompt)
            with tqdm(desc="describing", total=len(missing), unit="image", mininterval=1, smoothing=0.05) as bar:
                for batch in engine(missing):
                    records.add({key: pack_report(*report) for key, report in batch.items()})
                    bar.update(len(batch))
            stored = records.find(keys)
        reports = pd.DataFrame([{**json.loads(stored[key]), "key": key} for key in keys])
    reports["status"] = [status(text, finish) for text, finish in zip(reports["text"], reports["finish"], strict=True)]
    reports = reports.assign(case=cohort.cases["case"])[["case", "text", "finish", "status", "key"]]
    reports.attrs["reporter"] = reporter.model_dump(mode="json", exclude={"batch_size"})
    for concern in () if isinstance(reporter, Planted) else concerns(reports):
        print(f"warning: {concern}", file=sys.stderr)
    return reports


def report_keys(cohort: Cohort, reporter: Local | Served) -> list[str]:
    """Each case's key in the store. The reporter's weights must be at a commit."""
    decoding = reporter.model_dump(exclude={"prompt", "batch_size", "revision"})
    # Stored reports are costly, and their keys call the precision `dtype`.
    decoding = {"dtype" if key == "precision" else key: value for key, value in decoding.items()}
    decoding |= {"model": reporter.served_name} if isinstance(reporter, Served) else {}
    recipe = digest(RECIPE, reporter.prompt_for(cohort.classes), decoding)
    return [digest(recipe, image) for image in cohort.cases["image_hash"]]


def planted_notes(cohort: Cohort, signal: float) -> list[str]:
    """The draws depend on an image alone, so its note is the same in any subset."""
    notes = []
    for image, label in zip(cohort.cases["image_hash"], cohort.cases["label"], strict=True):
        rng = np.random.default_rng(derive_seed("planted", image))
        named = label if rng.random() < signal else rng.integers(len(cohort.classes))
        notes.append(f"The finding is {cohort.classes[named]}.")
    return notes


def concerns(reports: pd.DataFrame) -> Iterator[str]:
    """Why these reports may carry less than a trial of them assumes."""
    total, counts = len(reports), reports["status"].value_counts()
    if total > 1 and (same := reports["text"].value_counts().max()) > max(1, total / 2):
        yield f"{same:,} of {total:,} reports are one and the same text, so they say little of their images"
    for kind, advice in (("refused", "reword the prompt"), ("empty", "look at the prompt and the model")):
        if kind in counts:
            yield f"{counts[kind]:,} of {total:,} reports are {kind}: {advice}"
    if counts.get("cut", 0) > total / 2:
        yield f"{counts['cut']:,} of {total:,} reports are cut short: raise `max_new_tokens`"


def status(text: str, finish: str) -> str:
    if finish == "content_filter" or is_refusal(text):
        return "refused"
    if not text.strip():
        return "empty"
    return "complete" if finish == "stop" else "cut"
