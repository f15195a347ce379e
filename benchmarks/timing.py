"""Compare pieces of work in one run."""

import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil


def in_turns(repeats: int, *works: Callable[[], object]) -> list[float]:
    """Each one's median seconds, after a warm-up. They take turns, so that a drift in speed touches all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, own in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_megabytes(work: Callable[..., object], *arguments: Any) -> float:
    """The peak of a fresh process's own memory. Pages of mapped files do not count: the system may drop them."""
    return in_fresh_process(_watched, work, *arguments)


def _watched(work: Callable[..., object], *arguments: Any) -> float:
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.005):
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=watch, daemon=True).start()
    work(*arguments)
    done.set()
    return peak[0] / 1e6


ROOT = Path(__file__).parents[1]
