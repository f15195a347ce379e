"""How a server combines clients without training: a vote, or an average of weights."""

from collections.abc import Sequence

import numpy as np

from fairtrial.training.result import Tensors


def vote(scores: np.ndarray) -> np.ndarray:
    """(clients, cases, classes) -> the class with most votes; then the highest mean probability; then the first."""
    votes = (scores.argmax(2)[..., None] == np.arange(scores.shape[2])).sum(0)
    return np.where(votes == votes.max(1, keepdims=True), scores.mean(0), -1).argmax(1)


def average(states: Sequence[dict[str, np.ndarray]], counts: Sequence[int]) -> dict[str, np.ndarray]:
    """FedAvg: all weights and batch-norm buffers, weighted by each client's number of cases."""
    return {
        name: np.asarray(np.average([state[name] for state in states], axis=0, weights=counts), first.dtype)
        for name, first in states[0].items()
    }


def pack(models: Sequence[Tensors]) -> Tensors:
    """An ensemble's tensors are named `<member>/<tensor>`."""
    return {f"{index}/{name}": array for index, own in enumerate(models) for name, array in own.items()}


def members(weights: Tensors) -> list[Tensors]:
    """The inverse of `pack`."""
    found: dict[int, Tensors] = {}
    for name, array in weights.items():
        member, _, tensor = name.partition("/")
        found.setdefault(int(member), {})[tensor] = array
    return [found[member] for member in sorted(found)]
