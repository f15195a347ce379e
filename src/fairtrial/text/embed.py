"""One frozen text-encoder vector per distinct report, made once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.storage.code import code_digest, minor_versions
from fairtrial.storage.digests import digest
from fairtrial.storage.store import Records
from fairtrial.storage.text_files import Vectors
from fairtrial.text.settings import Encoder, resolved

CONSTANT_REPORT = "This is a medical image."
BATCH = 8


def embed_reports(reports: pd.DataFrame, encoder: Encoder) -> Vectors:
    encoder = resolved(encoder)
    made_by = {"reporter": reports.attrs["reporter"], "encoder": encoder.model_dump(mode="json")}
    return replace(embed(reports["text"].tolist(), encoder), made_by=made_by)


def embed(texts: Sequence[str], encoder: Encoder) -> Vectors:
    distinct = {text: row for row, text in enumerate(dict.fromkeys([CONSTANT_REPORT, *texts]))}
    encoder = resolved(encoder)
    recipe = digest(code_digest(Path(__file__)), minor_versions(), encoder)
    keys = {digest(recipe, text): text for text in distinct}
    records = Records("vectors")
    stored = records.find(keys)
    missing = [key for key in keys if key not in stored]
    print(f"vectors: {len(stored)} stored, {len(missing)} to make")
    if missing:
        batches = [missing[start : start + BATCH] for start in range(0, len(missing), BATCH)]
        made = _encoded(encoder, [[keys[key] for key in batch] for batch in batches])
        for batch, values in tqdm(zip(batches, made, strict=True), "embedding", len(batches), unit="batch", delay=1):
            records.add(dict(zip(batch, values, strict=True)))
        stored = records.find(keys)
    vectors = np.stack([np.frombuffer(stored[key], "<f4") for key in keys])
    return Vectors(vectors, np.array([distinct[text] for text in texts], np.int64), list(keys))


def _encoded(encoder: Encoder, batches: list[list[str]]) -> Iterator[list[bytes]]:
    from fairtrial.models.loading import from_transformers, transformers_network
    from fairtrial.training.devices import device, out_of_memory, precision
    from fairtrial.training.threads import on_all_cores

    tokenizer = from_transformers("AutoTokenizer", encoder.weights)
    limit = min(encoder.max_tokens, tokenizer.model_max_length)

    def encode(network: Any, texts: list[Any]) -> list[bytes]:
        vectors = []
        for inputs in texts:  # one at a time: in a padded batch the last bits would depend on its neighbours
            with precision(encoder.precision), out_of_memory("lower the encoder's `max_tokens`"):
                tokens = network(**inputs.to(device())).last_hidden_state[0].float()  # (tokens, width)
            vectors.append(tokens[0] if encoder.pooling == "cls" else tokens.mean(0))
        return [vector.cpu().numpy().astype("<f4").tobytes() for vector in vectors]

    tokenise = partial(tokenizer, truncation=True, max_length=limit, return_tensors="pt")
    network = transformers_network(encoder.weights).to(device()).eval()
    return on_all_cores(network, encode, (list(map(tokenise, texts)) for texts in batches))
