"""What a model costs: parameters, multiply-accumulates with attention counted, file size and latency."""

import statistics
import time

import torch
from safetensors.numpy import save
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from fairtrial.training.devices import synchronise
from fairtrial.training.job import count_parameters, weights_of
from fairtrial.training.log import Log

REPEATS = 7


@torch.no_grad()
def macs(model: nn.Module, image: Tensor) -> int:
    # The counter cannot see into the CPU's fused attention, so attention runs as plain matrix products.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.eval()(image)
    return counter.get_total_flops() // (2 * len(image))


@torch.no_grad()
def latencies(models: list[nn.Module], images: Tensor) -> list[float]:
    """Median seconds per image. The models take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in models]
    for _ in range(REPEATS + 1):
        for model, own in zip(models, times, strict=True):
            synchronise()
            start = time.perf_counter()
            model.eval()(images)
            synchronise()
            own.append((time.perf_counter() - start) / len(images))
    return [statistics.median(own[1:]) for own in times]


def log_cost(log: Log, pruned: nn.Module, unpruned: nn.Module, images: Tensor) -> None:
    models = [pruned, unpruned]
    costs: dict[str, list[float]] = {
        "parameters": [count_parameters(model) for model in models],
        "macs": [macs(model, images[:1]) for model in models],
        "file_bytes": [len(save(weights_of(model, frozen_too=True))) for model in models],
        "latency_ms": [1000 * seconds for seconds in latencies(models, images)],
    }
    for name, (own, full) in costs.items():
        log.cost("", **{name: own, f"{name}_saved": 1 - own / full})
