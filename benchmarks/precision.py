"""Frozen encoders and the reporter in bfloat16 against float32, on a prepared cohort's first images."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import in_turns

from fairtrial.cohorts.cohort import Cohort
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained
from fairtrial.text.local import local_engine
from fairtrial.text.settings import Local
from fairtrial.training import devices

ENCODERS = ("facebook/dinov2-small", "timm/resnet18.a1_in1k", "open_clip:ViT-B-16:openai")
PRECISIONS = ("float32", "bfloat16")
REPORTER = {
    "engine": "transformers",
    "weights": {"model": "HuggingFaceTB/SmolVLM-256M-Instruct"},
    "tile": 192,
    "batch_size": 16,
}
PROMPT = "Describe this medical image in one sentence."


def show(name: str, seconds: list[float], exact: torch.Tensor, fast: torch.Tensor, more: str = "") -> None:
    cosines = torch.cosine_similarity(exact.float(), fast.float())
    agreement = f"cosine at least {cosines.min():.4f}, mean {cosines.mean():.4f}"
    print(f"{name}: {seconds[0] / seconds[1]:.2f}x faster; {agreement}{more}", flush=True)


def encoder(name: str, images: np.ndarray) -> None:
    both = [FrozenEncoder(Pretrained(model=name, precision=precision), 112, images, "") for precision in PRECISIONS]
    works = [partial(one.encode, one.pixels(np.arange(len(images)))) for one in both]
    show(name, in_turns(3, *works), *(work() for work in works))


def reporter(images: np.ndarray) -> None:
    """The cosine is of the logits of each report's first token: after a differing token, two reports part ways."""
    engines = [
        local_engine(Local(**REPORTER, prompt=PROMPT, max_new_tokens=24, precision=one), PROMPT) for one in PRECISIONS
    ]
    logits, texts = [[], []], [None, None]

    def write(place: int) -> None:
        logits[place].clear()
        texts[place] = [text for batch in engines[place](dict(enumerate(images))) for text in batch.values()]

    for engine, own in zip(engines, logits, strict=True):
        engine.args[0].lm_head.register_forward_hook(lambda _, __, output, own=own: own.append(output[:, -1]))
    seconds = in_turns(2, partial(write, 0), partial(write, 1))
    same = sum(a == b for a, b in zip(*texts, strict=True))
    show("SmolVLM", seconds, logits[0][0], logits[1][0], f"; {same} of {len(images)} reports are the same")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    first = np.array(Cohort.read(parser.parse_args().cohort).images[:32])
    print(f"On {devices.describe()}, which {'has' if devices.has_bfloat16() else 'emulates'} bfloat16")
    with torch.no_grad():
        for model in ENCODERS:
            encoder(model, first)
    reporter(first[:16])
