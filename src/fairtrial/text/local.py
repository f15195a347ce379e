"""Reports from a vision LLM in this process, through transformers."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from fairtrial.config.errors import UserError
from fairtrial.models.loading import from_transformers
from fairtrial.text.settings import Local
from fairtrial.training.devices import device, out_of_memory, warn_if_emulated
from fairtrial.training.threads import on_all_cores

TO_FIT = "set the reporter's `precision: bfloat16`, or make more GPUs visible, over which its layers are spread"


def local_engine(reporter: Local, prompt: str) -> Any:
    if reporter.precision == "bfloat16":
        warn_if_emulated(device())
    processor = from_transformers("AutoProcessor", reporter.weights, **tiling(reporter))
    with out_of_memory(TO_FIT):
        dtype = getattr(torch, reporter.precision)
        model = from_transformers("AutoModelForImageTextToText", reporter.weights, dtype=dtype, **placement())
        # What does not fit is left on the CPU or the disk, where a report would take minutes.
        if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
            raise UserError(f"{reporter.weights.model} does not fit on the visible GPUs: {TO_FIT}")
        if not placement():
            model.to(device())
    processor.tokenizer.padding_side = "left"
    return partial(_write, model.eval(), processor, reporter, prompt)


def placement() -> dict[str, Any]:
    """The layers are spread over all visible GPUs, unless `FAIRTRIAL_DEVICE` names one."""
    several = device().type == "cuda" and device().index is None and torch.cuda.device_count() > 1
    return {"device_map": "auto"} if several else {}


def tiling(reporter: Local) -> dict[str, Any]:
    """The processor's options for the reporter's `tile`."""
    if not (side := reporter.tile):
        return {}
    config = from_transformers("AutoConfig", reporter.weights)
    if config.model_type not in ("idefics3", "smolvlm"):
        raise UserError(f"tile is for SmolVLM and Idefics3 models, not {config.model_type}")
    token_side = config.vision_config.patch_size * config.scale_factor
    if side % token_side or side > config.vision_config.image_size:
        raise UserError(f"tile must be a multiple of {token_side}, up to {config.vision_config.image_size}")
    edge = {"longest_edge": side}
    return {
        "do_image_splitting": False,
        "image_size": edge,
        "max_image_size": edge,
        "image_seq_len": (side // token_side) ** 2,
    }


def _write(
    model: Any, processor: Any, reporter: Local, prompt: str, images: Mapping[str, np.ndarray]
) -> Iterator[dict[str, tuple[str, str]]]:
    ends = torch.tensor(model.generation_config.eos_token_id).flatten()
    keys = list(images)
    # Each batch is stored whole and in order, so a resumed job forms the same batches and writes the same text.
    batches = [keys[start : start + reporter.batch_size] for start in range(0, len(keys), reporter.batch_size)]

    def inputs_of(batch: list[str]) -> Any:
        pictures = [{"type": "image", "image": Image.fromarray(np.array(images[key]))} for key in batch]
        chats = [[{"role": "user", "content": [picture, {"type": "text", "text": prompt}]}] for picture in pictures]
        return processor.apply_chat_template(
            chats, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        ).to(device(), dtype=model.dtype)

    def generate(network: Any, inputs: Any) -> torch.Tensor:
        with torch.inference_mode(), out_of_memory("lower the reporter's `batch_size`"):
            tokens = network.generate(**inputs, do_sample=False, max_new_tokens=reporter.max_new_tokens)
        return tokens[:, inputs["input_ids"].shape[1] :].cpu()

    for batch, new in zip(batches, on_all_cores(model, generate, map(inputs_of, batches)), strict=True):
        texts, ended = processor.batch_decode(new, skip_special_tokens=True), torch.isin(new, ends).any(1)
        yield {
            key: (text.strip(), "stop" if done else "length")
            for key, text, done in zip(batch, texts, ended, strict=True)
        }
