"""One frozen text-encoder vector per distinct report, made once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.storage.digests import code_digest, digest
from fairtrial.storage.store import Records
from fairtrial.storage.text_files import Vectors
from fairtrial.text.settings import Encoder, resolved

CONSTANT_REPORT = "This is a medical image."
BATCH = 32


def embed_reports(reports: pd.DataFrame, encoder: Encoder) -> Vectors:
    encoder = resolved(encoder)
    made_by = {"reporter": reports.attrs["reporter"], "encoder": encoder.model_dump(mode="json")}
    return replace(embed(reports["text"].tolist(), encoder), made_by=made_by)


def embed(texts: Sequence[str], encoder: Encoder) -> Vectors:
    distinct = {text: row for row, text in enumerate(dict.fromkeys([CONSTANT_REPORT, *texts]))}
    encoder = resolved(encoder)
    recipe = digest(code_digest(Path(__file__)), encoder)
    keys = {digest(recipe, text): text for text in distinct}
    records = Records("vectors")
    stored = records.find(keys)
    missing = [key for key in keys if key not in stored]
    print(f"vectors: {len(stored)} stored, {len(missing)} to make")
    if missing:
        encode = _load(encoder)
        for start in tqdm(
            range(0, len(missing), BATCH), desc="embedding", unit_scale=BATCH, unit="text", mininterval=1
        ):
            records.add({key: encode(keys[key]) for key in missing[start : start + BATCH]})
        stored = records.find(keys)
    vectors = np.stack([np.frombuffer(stored[key], "<f4") for key in keys])
    return Vectors(vectors, np.array([distinct[text] for text in texts], np.int64), list(keys))


def _load(encoder: Encoder) -> Callable[[str], bytes]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    from fairtrial.training.devices import device, out_of_memory, precision
    from fairtrial.training.threads import THREADS

    name, revision = encoder.weights.model, encoder.weights.revision
    with encoder.weights.loading():
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        model = AutoModel.from_pretrained(name, revision=revision, dtype=torch.float32).to(device()).eval()
    limit = min(encoder.max_tokens, tokenizer.model_max_length)

    @torch.inference_mode()
    def encode(text: str) -> bytes:
        # One text at a time: in a padded batch the last bits would depend on its neighbours.
        inputs = tokenizer(text, truncation=True, max_length=limit, return_tensors="pt").to(device())
        THREADS.adapt()
        with precision(encoder.precision), out_of_memory("lower the encoder's `max_tokens`"):
            tokens = model(**inputs).last_hidden_state[0].float()  # (tokens, width)
        vector = tokens[0] if encoder.pooling == "cls" else tokens.mean(0)
        return vector.cpu().numpy().astype("<f4").tobytes()

    return encode
