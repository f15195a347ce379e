"""The machine's settings. They are environment variables, not params, so that a team shares one cache."""

import os
from functools import cache

import torch

from fairtrial.errors import UserError


@cache
def device() -> torch.device:
    """`FAIRTRIAL_DEVICE` (`cpu`, `cuda`, `cuda:1`), or else CUDA where there is one."""
    name = os.environ.get("FAIRTRIAL_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise UserError(f"FAIRTRIAL_DEVICE={name}: use cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise UserError(f"FAIRTRIAL_DEVICE={name}, but torch sees {torch.cuda.device_count()} CUDA devices")
    return torch.device(name)


def describe() -> str:
    if device().type == "cuda":
        return torch.cuda.get_device_name(device())
    return f"cpu, {torch.get_num_threads()} threads"


def synchronise() -> None:
    """Wait for queued work, before reading a clock."""
    if device().type == "cuda":
        torch.cuda.synchronize(device())
