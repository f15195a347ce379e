"""The machine's settings. They are environment variables, not params, so that a team shares one cache."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from fairtrial.errors import UserError

KINDS = ("cpu", "cuda")


@cache
def device() -> torch.device:
    """`FAIRTRIAL_DEVICE` (`cpu`, `cuda`, `cuda:1`), or else CUDA where there is one."""
    name = os.environ.get("FAIRTRIAL_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in KINDS or not (index or "0").isdigit():
        raise UserError(f"FAIRTRIAL_DEVICE={name}: use cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise UserError(f"FAIRTRIAL_DEVICE={name}, but torch sees {torch.cuda.device_count()} CUDA devices")
    deterministic = _switch("FAIRTRIAL_DETERMINISTIC")
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS reads it on first use
        torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = not deterministic
    torch.backends.cudnn.allow_tf32 = False  # float32 must mean float32; `precision: bfloat16` is the fast way
    return torch.device(name)


def _switch(name: str) -> bool:
    if (value := os.environ.get(name) or "0") not in ("0", "1"):
        raise UserError(f"{name}={value}: use 0 or 1")
    return value == "1"


def describe() -> str:
    if device().type == "cuda":
        return torch.cuda.get_device_name(device())
    return f"cpu, {torch.get_num_threads()} threads"


def synchronise() -> None:
    """Wait for queued work, before reading a clock."""
    if device().type == "cuda":
        torch.cuda.synchronize(device())


def precision(name: str) -> torch.autocast:
    """A context in which matrix products run in `bfloat16`, or in `float32` whatever surrounds it."""
    return torch.autocast("cuda" if device().type == "cuda" else "cpu", torch.bfloat16, name == "bfloat16")


@contextmanager
def compiled(modules: Iterable[torch.nn.Module]) -> Iterator[None]:
    """With `FAIRTRIAL_COMPILE=1`, compile for a while only: compiled code would miss hooks that are added later."""
    chosen = list(modules) if _switch("FAIRTRIAL_COMPILE") else []
    for module in chosen:
        module.forward = torch.compile(module.forward)
    try:
        yield
    finally:
        for module in chosen:
            del module.forward
        if chosen:
            torch.compiler.reset()  # or a long trial would reach the limit of recompilations


@contextmanager
def out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
            raise UserError(f"out of memory on {describe()}: {advice}") from None
        raise
