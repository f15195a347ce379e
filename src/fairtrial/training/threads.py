"""Use the cores without changing a bit: a piece of work has a fixed number of threads, and pieces run side by side."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from fairtrial.config.machine import cores
from fairtrial.training.devices import device

T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Of torch and of NumPy."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def on_all_cores(network: torch.nn.Module, work: Callable[[Any, T], R], batches: Iterable[T]) -> Iterator[R]:
    """`work(network, batch)` for each batch, in order and without gradients. On a CPU, each core takes a batch.

    `batches` is read in the caller's thread, so it may use a tokeniser, which threads cannot share.
    """
    count = cores() if device().type == "cpu" else 1
    own = threading.local()

    @torch.no_grad()
    def with_own_copy(batch: T) -> R:
        if not hasattr(own, "network"):
            torch.set_num_threads(1)
            # A forward pass may note things on its modules, so only the weights are shared.
            weights = {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())}
            own.network = copy.deepcopy(network, weights) if count > 1 else network
        return work(own.network, batch)

    with threads(1):
        if count <= 1:
            yield from map(with_own_copy, batches)
            return
        with ThreadPoolExecutor(count) as pool:
            started: deque[Future[R]] = deque()
            for batch in batches:
                started.append(pool.submit(with_own_copy, batch))
                if len(started) > count:  # so that an interruption waits for little
                    yield started.popleft().result()
            for future in started:
                yield future.result()
