"""Train under `FAIRTRIAL_DETERMINISTIC=1` with the operations whose CUDA gradients are not deterministic."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from fairtrial.config.errors import UserError
from fairtrial.training.devices import device


class _BicubicOnCpu(TorchFunctionMode):
    """DINOv2 and CLIP resize their position embeddings this way. Those are small, so the detour is cheap."""

    def __torch_function__(self, function: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if function is F.interpolate and kwargs.get("mode") == "bicubic" and args[0].requires_grad:
            return function(args[0].cpu(), *args[1:], **kwargs).to(args[0].device)
        return function(*args, **kwargs)


@contextmanager
def repeatable_gradients() -> Iterator[None]:
    needed = torch.are_deterministic_algorithms_enabled() and device().type == "cuda"
    with _BicubicOnCpu() if needed else nullcontext():
        yield


@contextmanager
def naming_the_switch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        operation, found, _ = str(error).partition(" does not have a deterministic implementation")
        if not found:
            raise
        raise UserError(
            f"the model needs {operation}, which is not deterministic: unset FAIRTRIAL_DETERMINISTIC"
        ) from None
