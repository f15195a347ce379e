"""The standard baselines, each written as a user would write a method."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.training.group_dro import worst_group_loss
from fairtrial.training.method import Batch, Method, TaskInfo, equal_shares


class Weighted(Method):
    """Cross-entropy, with a weight for each cell. Weights keep the batches the same as in the other arms."""

    READS_PIXELS = False
    weights: Tensor

    def __init__(self, backbone: Any, task: TaskInfo) -> None:
        super().__init__(backbone, task)
        self.register_buffer("weights", task.target.cell_weights(self.cell_weights, task.counts), persistent=False)

    @staticmethod
    def cell_weights(counts: Tensor) -> Tensor:
        return torch.ones_like(counts)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        target = self.task.target
        weights = self.weights[target.cell_of(batch.labels, batch.groups)]
        return {"loss": target.loss(self(batch.images).float(), batch.labels, weights)}


class BalanceClasses(Weighted):
    @staticmethod
    def cell_weights(counts: Tensor) -> Tensor:
        return equal_shares(counts.sum(1, keepdim=True)).expand_as(counts).clone()


class BalanceCells(Weighted):
    @staticmethod
    def cell_weights(counts: Tensor) -> Tensor:
        # Unknown is no group, or its few cases would weigh as much as a whole one. They are only balanced by class.
        return torch.cat([equal_shares(counts[:, :-1]), BalanceClasses.cell_weights(counts)[:, -1:]], 1)


class Dfr(Weighted):
    """Kirichenko et al. 2023: plain training, after which the study fits the head anew on `cases`, by cell."""

    def __init__(self, backbone: Any, task: TaskInfo, cases: Literal["val", "train"] = "val") -> None:
        super().__init__(backbone, task)
        if cases not in ("val", "train"):
            raise ValueError(f"`cases` is val or train, not {cases}")
        self.cases = cases


class WorstCell(BalanceCells):
    """GroupDRO over cells."""

    log_q: Tensor

    def __init__(self, backbone: Any, task: TaskInfo, step: float = 0.01) -> None:
        super().__init__(backbone, task)
        self.step = step
        self.register_buffer("log_q", (task.counts[:, :-1] > 0).float().log())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        cells = torch.where(batch.groups < 0, -1, batch.labels * self.log_q.shape[1] + batch.groups)
        return {"loss": worst_group_loss(self.log_q.view(-1), self.step, super().losses(batch)["loss"], cells)}


class Adversarial(Weighted):
    """An adversary tells the groups of each class apart by their scores, and its gradient is reversed.

    The game is that of Zhang et al. 2018. Our adversary is linear with an L2 penalty, so that it settles: at its best,
    it charges the model `weight` / 2 x the variance of the groups' mean scores within each class.
    """

    by_cell: Tensor

    def __init__(self, backbone: Any, task: TaskInfo, weight: float = 5.0) -> None:
        super().__init__(backbone, task)
        self.weight = weight
        self.adversary = nn.Parameter(torch.zeros(*task.counts.shape, len(task.classes)))  # a reader for each cell
        # Balanced, so that the adversary gains nothing from knowing which group is common in a class.
        self.register_buffer("by_cell", F.pad(equal_shares(task.counts[:, :-1]), (0, 1)), persistent=False)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self(batch.images).float()
        errors = logits.softmax(1) - F.one_hot(batch.labels, logits.shape[1])
        opposed = (1 + self.weight) * errors.detach() - self.weight * errors  # the same value, the opposite gradient
        present = (self.by_cell > 0)[..., None]
        centre = (self.adversary * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
        readers = (self.adversary - centre)[batch.labels, batch.groups]
        misses = (readers.square() / 2 - readers * opposed).sum(1)
        return {
            "loss": F.cross_entropy(logits, batch.labels, reduction="none"),
            "adversary": misses * self.by_cell[batch.labels, batch.groups],
        }

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": [self.adversary], "lr": 0.02}]  # it must keep ahead of the classifier


METHODS: dict[str, type[Method]] = {
    "plain": Weighted,
    "balance_classes": BalanceClasses,
    "balance_cells": BalanceCells,
    "group_dro": WorstCell,
    "dfr": Dfr,
    "adversarial": Adversarial,
    "moments": Weighted,  # for `check` and `plan`; summed.py fits its head
}
