"""What a study gets to carry out one run."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np
import torch
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.storage.code import library_versions
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.training import devices, resume
from fairtrial.training.data import Data, Groups, shuffled
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, fit, trained_state
from fairtrial.training.result import Result, entry_name, stored
from fairtrial.training.settings import A, Schedule
from fairtrial.training.user_code import loaded
from fairtrial.training.user_files import own_digest


@dataclass(frozen=True)
class Job(Generic[A]):
    settings: A
    seed: int
    data: Data
    code: str  # a digest of the study's code and the libraries' versions
    keep: bool = False  # whether the result must hold weights

    @property
    def size(self) -> int:
        return self.settings.image_size or self.data.images.shape[1]

    @property
    def groups(self) -> Groups:
        return self.data.groups(self.settings.attribute)

    def shuffled_groups(self) -> Groups:
        return shuffled(self.groups, self.data, self.rng("groups"))

    @cached_property
    def own(self) -> str | None:
        """A digest of the user's own method, for the key of all work that goes through `self.fit`."""
        return own_digest(self.settings.user_code())

    def fit(
        self,
        task: Task,
        schedule: Schedule,
        seed: int,
        log: Log,
        part: str,
        shortcut: Callable[[], AbstractContextManager] = nullcontext,
    ) -> None:
        """The training phase that is on trial: the one loop, or the user's own method, which is handed that loop.

        `shortcut` speeds up the study's own task. It is left out once a user's method has changed what the task does.
        """
        as_given, given = task.behaviour(), replace(task)
        trained: list[Task] = []

        def loop(current: Task) -> None:
            with shortcut() if current.behaviour() == as_given else nullcontext():
                fit(current, schedule, seed, log, part)
            trained.append(current)

        if self.settings.own is None:
            return loop(task)
        before = _sums(task.model)
        # A saved epoch would not hold whatever the user's code remembers.
        with loaded(self.settings.own) as method, resume.within(None):
            seed_everything(derive_seed(seed, "own"))
            method(task, loop)
        # A function may train another model, such as a teacher, and then change the given one by its own means.
        elsewhere = trained and all(_model_replaced(given, one) for one in trained)
        if _model_replaced(given, task) or (elsewhere and _sums(given.model) == before):
            raise UserError(
                f"{self.settings.own.function} replaced `task.model`, but the study scores and saves its own model. "
                "Change that one in place, or bring your network as a `Method` in the classifier study"
            )

    def rng(self, *use: Any) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, *use))

    def seed_torch(self, *use: Any) -> None:
        torch.manual_seed(derive_seed(self.seed, *use))

    def key(self, *inputs: Any, seeded: bool = True, columns: bool = True) -> str:
        """Of work that reads these `inputs`. More runs share it if it is not random, or reads no further column."""
        data = self.data.digest if columns else self.data.cases_digest
        return digest(self.code, data, self.seed if seeded else None, self.size, self.settings.threads, *inputs)

    def once(self, key: str, compute: Callable[[], Result], *, weights: bool = False) -> Result:
        """Work that runs share. `key` comes from `self.key`, given every setting that `compute` reads."""

        def stamped() -> Result:
            own = self.own
            # The run goes on with the same random numbers whether it did this work or found it done.
            with resume.within(entry_name(key, weights=weights)), torch.random.fork_rng(devices=[]):
                result = compute()
            if own_digest(self.settings.user_code()) != own:
                raise UserError("a file of your method changed during the run, so its result is not stored: run again")
            # A run that only combines stored work keeps the stamp of that work.
            return replace(result, made_with=result.made_with or library_versions() | {"device": devices.describe()})

        return stored(key, stamped, weights=weights)


def seed_everything(seed: int) -> None:
    """A user's code may draw from any of the global generators."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _model_replaced(given: Task, task: Task) -> bool:
    """Whether the given model is no longer the one that makes the task's scores.

    It may be wrapped together with helpers that only the losses use, such as an adversary.
    """
    if task.model is given.model:
        return False
    return given.model not in task.model.modules() or task.forward != given.forward or task.losses == given.losses


def _sums(model: nn.Module) -> list[float]:
    return [float(parameter.detach().double().sum()) for parameter in model.parameters()]


def weights_of(model: nn.Module, *, frozen_too: bool = False) -> dict[str, np.ndarray]:
    state = model.state_dict() if frozen_too else trained_state(model)
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in state.items()}


def load_weights(model: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Restore what `weights_of` took."""
    if missing := sorted(trained_state(model).keys() - weights.keys() | weights.keys() - model.state_dict().keys()):
        raise ValueError(f"the weights do not fit the model: see {missing[0]}")
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, strict=False)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
