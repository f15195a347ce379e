"""Let a long run go on from its last saved epoch.

A loop that uses this draws its random numbers afresh in each epoch, so no generator's state needs saving.
"""

import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from fairtrial.storage.digests import digest
from fairtrial.storage.store import Store

INTERVAL = 120.0  # seconds of work between saves, so that short runs never pay for one


@dataclass
class _Run:
    key: str
    saved: float = field(default_factory=time.monotonic)


_CURRENT: ContextVar[_Run | None] = ContextVar("run", default=None)


@contextmanager
def within(key: str | None) -> Iterator[None]:
    """Epochs saved in here belong to the store entry `key`, and go when it is finished. None: save nothing."""
    token = _CURRENT.set(_Run(key) if key else None)
    try:
        yield
    finally:
        _CURRENT.reset(token)
    for entry in Store("epochs").folder.glob(f"{key}-*") if key else []:
        shutil.rmtree(entry, ignore_errors=True)


def epochs(part: str, count: int, model: torch.nn.Module, state: Mapping[str, Any]) -> Iterator[int]:
    """The epochs from 1 to `count` that are still to do.

    `state` holds whatever else an epoch changes: lists, dicts, and objects with a `state_dict`. They are restored in
    place.
    """
    run, store, state = _CURRENT.get(), Store("epochs"), {"model": model, **state}
    if run is None:
        yield from range(1, count + 1)
        return
    # On a GPU an earlier part of the run may come out differently the second time; its successor is then void.
    start = [float(parameter.detach().flatten()[:4096].double().sum()) for parameter in model.parameters()]
    prefix, done = f"{run.key}-{digest(part, start)}-", 0
    for found in sorted(store.folder.glob(f"{prefix}*"), reverse=True):
        if entry := store.find(found.name):
            _restore(state, torch.load(entry / "state.pt", map_location="cpu", weights_only=True))
            done = int(entry.name.removeprefix(prefix))
            print(f"{part}: resuming after epoch {done} of {count}", flush=True)
            break

    def write(draft: Path) -> None:
        values = {name: one if isinstance(one, list | dict) else one.state_dict() for name, one in state.items()}
        with (draft / "state.pt").open("wb") as file:
            try:
                torch.save(values, file)
            except RuntimeError as error:  # torch's words for a failed write name no cause
                raise OSError(f"cannot write {file.name}: is the disk full?") from error

    for epoch in range(done + 1, count + 1):
        yield epoch
        if time.monotonic() - run.saved >= INTERVAL:
            older = list(store.folder.glob(f"{prefix}*"))
            store.once(f"{prefix}{epoch:06d}", write)
            for entry in older:
                shutil.rmtree(entry, ignore_errors=True)
            run.saved = time.monotonic()


def _restore(state: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    for name, one in state.items():
        if isinstance(one, list):
            one[:] = saved[name]
        elif isinstance(one, dict):
            one.update(saved[name])
        else:
            one.load_state_dict(saved[name])
