"""The machine's settings. They are environment variables, not params, so that a team shares one cache."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from fairtrial.config.errors import UserError
from fairtrial.training import checks, gpus

KINDS = ("cpu", "cuda")
# All blocks of a tower share one function. Each tower, batch size, mode and use of gradients compiles it again.
COMPILATIONS = 64


@cache
def device() -> torch.device:
    """`FAIRTRIAL_DEVICE` (`cpu`, `cuda`, `cuda:1`), or else CUDA where there is one."""
    name = os.environ.get("FAIRTRIAL_DEVICE") or ("cuda" if gpus.available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in KINDS or not (index or "0").isdigit():
        raise UserError(f"FAIRTRIAL_DEVICE={name}: use cpu, cuda or cuda:N")
    deterministic = _switch("FAIRTRIAL_DETERMINISTIC")
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS reads it on first use
        torch.use_deterministic_algorithms(True)
    if kind == "cuda":
        if not gpus.available() or int(index or 0) >= torch.cuda.device_count():
            raise UserError(f"FAIRTRIAL_DEVICE={name}, but torch sees {torch.cuda.device_count()} CUDA devices")
        gpus.start(int(index or 0))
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
    return "cpu"


def synchronise() -> None:
    """Wait for queued work, before reading a clock."""
    if device().type == "cuda":
        torch.cuda.synchronize(device())


def has_bfloat16() -> bool:
    """Whether the hardware computes in bfloat16. Elsewhere torch emulates it, which is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


@cache
def warn_if_emulated(on: torch.device) -> None:
    """Once. The precision is not changed unasked, as results are stored under the one that the params name."""
    if not has_bfloat16():
        print(f"warning: {checks.emulated(describe())}", file=sys.stderr)


def precision(name: str) -> torch.autocast:
    """A context in which matrix products run in `bfloat16`, or in `float32` whatever surrounds it."""
    if name == "bfloat16":
        warn_if_emulated(device())
    return torch.autocast("cuda" if device().type == "cuda" else "cpu", torch.bfloat16, name == "bfloat16")


@contextmanager
def compiled(modules: Iterable[torch.nn.Module]) -> Iterator[None]:
    """With `FAIRTRIAL_COMPILE=1`, compile for a while only: compiled code would miss hooks that are added later."""
    chosen = list(modules) if _switch("FAIRTRIAL_COMPILE") else []
    if not chosen:
        yield
        return
    from torch._functorch import config as autograd_config

    for module in chosen:
        module.forward = torch.compile(module.forward)
    try:
        # A backward pass that reuses its buffers can run only once, and each term's gradient norm takes another.
        with torch._dynamo.config.patch(recompile_limit=COMPILATIONS), autograd_config.patch(donated_buffer=False):
            yield
    finally:
        for module in chosen:
            del module.forward
        torch.compiler.reset()  # or a long trial would reach the limit of compilations


@contextmanager
def out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Only torch's own allocator raises OutOfMemoryError. The CPU's, CUDA, cuBLAS and cuDNN have their own words.
        words = ("can't allocate memory", "out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error) for word in words):
            raise UserError(f"out of memory on {describe()}: {advice}") from None
        raise
