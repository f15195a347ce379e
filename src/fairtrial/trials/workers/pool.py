"""Keep enough workers alive while runs remain, and give up when new ones would end as the old ones did."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Protocol

from fairtrial.config.errors import UserError
from fairtrial.storage import store

CONNECTING = 300.0  # seconds for a worker that has started to reach the scheduler
ROUNDS = 3  # of workers that end in vain


@dataclass(frozen=True)
class WorkerState:
    running: bool
    ended: bool
    words: str  # such as "PENDING (Resources)"


class Launcher(Protocol):
    """Starts and stops workers, by name."""

    limit: int

    def start(self, name: str, log: Path) -> None: ...
    def stop(self, name: str) -> None: ...
    def states(self, names: Collection[str]) -> dict[str, WorkerState]: ...
    def advice(self, state: WorkerState, *, connected: bool) -> str: ...


@dataclass
class _Worker:
    log: Path
    stored: set[tuple[Path, int]]  # when it was started
    state: WorkerState = field(default_factory=lambda: WorkerState(False, False, "starting"))
    running_since: float | None = None
    connected: bool = False


class Pool:
    def __init__(self, launcher: Launcher, prefix: str) -> None:
        self.launcher, self.logs = launcher, store.root().resolve() / "logs"
        self.names = (f"{prefix}-{number}" for number in count(1))
        self.workers: dict[str, _Worker] = {}
        self.in_vain, self.refused_at = 0, -float("inf")

    def tend(self, remaining: int, busy: dict[str, bool]) -> None:
        """`busy` has each connected worker, and whether it is at work."""
        states = self.launcher.states(self.workers)
        for name, worker in list(self.workers.items()):
            worker.state = states.get(name, worker.state)
            worker.connected |= name in busy
            if worker.state.ended:
                self._ended(self.workers.pop(name), min(remaining, self.launcher.limit))
            elif worker.state.running and not worker.connected:
                worker.running_since = worker.running_since or time.monotonic()
                if time.monotonic() - worker.running_since > CONNECTING:
                    raise self._failure(f"a worker has run for {CONNECTING:.0f} s without connecting", worker)
        # A job that has nothing to do must not hold its GPU, or its place in the queue.
        spare = sorted((name for name in self.workers if not busy.get(name)), key=busy.__contains__)
        for name in spare[: max(0, len(self.workers) - remaining)]:
            self.launcher.stop(name)
            del self.workers[name]
        while len(self.workers) < min(remaining, self.launcher.limit) and time.monotonic() - self.refused_at > 60:
            self._start()

    def summary(self) -> str:
        return ", ".join(sorted({worker.state.words for worker in self.workers.values()}))

    def _start(self) -> None:
        name = next(self.names)
        self.logs.mkdir(parents=True, exist_ok=True)
        try:
            self.launcher.start(name, log := self.logs / f"{name}.log")
        except UserError as error:
            if not self.workers:
                raise
            print(f"warning: {error}\nGoing on with {len(self.workers)}.", flush=True)  # such as a limit for each user
            self.refused_at = time.monotonic()
        else:
            self.workers[name] = _Worker(log, _stored())

    def _ended(self, worker: _Worker, together: int) -> None:
        """A walltime may expire any number of times, as long as something is saved in between."""
        self.in_vain = 0 if _stored() - worker.stored else self.in_vain + 1
        if self.in_vain >= ROUNDS * together:
            what = "finished no run and saved no epoch" if worker.connected else "ended without connecting"
            raise self._failure(f"{self.in_vain} workers in a row {what}, the last with {worker.state.words}", worker)
        print(f"a worker ended with {worker.state.words}; its work goes to another", flush=True)

    def _failure(self, what: str, worker: _Worker) -> UserError:
        advice = self.launcher.advice(worker.state, connected=worker.connected)
        if not worker.log.is_file():
            return UserError(f"{what}. {advice}")
        last = "\n  ".join(worker.log.read_text(errors="replace").splitlines()[-5:])
        return UserError(f"{what}. {advice}\nThe end of {worker.log}:\n  {last}")


def _stored() -> set[tuple[Path, int]]:
    """Features grow in place, so their size counts."""
    entries = {(entry, 0) for kind in ("runs", "epochs") for entry in store.root().glob(f"{kind}/[!.]*")}
    return entries | {(file, file.stat().st_size) for file in store.root().glob("features/*/*.records")}
