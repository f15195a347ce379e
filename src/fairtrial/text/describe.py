"""One report per image, made once. A reporter sees the pixels and the prompt, never a label or a file name."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import UserError
from fairtrial.fingerprints import digest
from fairtrial.store import Records
from fairtrial.text.files import pack_report
from fairtrial.text.settings import Local, Reporter, Supplied

# Reports are data that servers cannot reproduce, so their keys ignore the code. Raise this when a change to an engine
# alters what it writes.
RECIPE = 1

# images by key -> batches of {key: (text, finish reason)}
Engine: TypeAlias = Callable[[Mapping[str, np.ndarray]], Iterator[dict[str, tuple[str, str]]]]

REFUSAL = re.compile(
    r"^\W*(sorry\b|i apologi[sz]e|i(?:.m| am) (?:sorry|unable|not able|not going to)"
    r"|i (?:can.?t|cannot|won.t|will not)\b)",
    re.IGNORECASE,
)


def describe(cohort: Cohort, reporter: Reporter) -> pd.DataFrame:
    if isinstance(reporter, Supplied):
        if (cohort.cases["note"] == "").all():
            raise UserError(
                "engine: notes, but the cohort has none. Name a table of reports under the cohort's `notes`"
            )
        reports = pd.DataFrame({"text": cohort.cases["note"], "finish": "stop", "key": ""})
    else:
        prompt = reporter.prompt.replace("{classes}", ", ".join(cohort.classes))
        recipe = digest(RECIPE, prompt, reporter.model_dump(exclude={"prompt", "batch"}))
        keys = [digest(recipe, image) for image in cohort.cases["image_hash"]]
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
    reports.attrs["reporter"] = reporter.model_dump(mode="json", exclude={"batch"})
    return reports


def status(text: str, finish: str) -> str:
    if finish == "content_filter" or REFUSAL.match(text):
        return "refused"
    if not text.strip():
        return "empty"
    return "complete" if finish == "stop" else "cut"
