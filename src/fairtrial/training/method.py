"""What a user writes to try a method in the `classifier` study. See docs/own-method.md."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fairtrial.training.targets import TARGETS, Target


@dataclass(frozen=True)
class TaskInfo:
    classes: list[str]  # or the grades, or the findings
    groups: list[str]  # of the arm's `attribute`
    image_size: int  # 0 with given features
    # The training cases in each cell: (classes, groups + 1), or (findings, 2, groups + 1). The last group is unknown.
    counts: Tensor
    frozen: bool  # whether the backbone gives fixed features
    kind: str = "classes"  # or grades, or findings

    @property
    def target(self) -> Target:
        """Its `loss(logits, labels)` suits every kind, and passes over unknown labels."""
        return TARGETS[self.kind](self.classes)


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (batch, 3, size, size), normalised for the backbone. Of given features, (batch, width)
    labels: Tensor  # (batch,): indices into `classes`. Of findings, (batch, findings): 1, 0, or -1 for unknown
    groups: Tensor  # (batch,): indices into `groups`, or -1 for unknown


class Method(nn.Module):
    """A backbone with a linear head, trained by cross-entropy. A subclass changes any part of that.

    `backbone(images)` is (batch, backbone.width). Whatever changes in training belongs in a parameter or a buffer, so
    that it is saved and resumed.
    """

    # False if images only ever go to `self.backbone` as they are. On frozen features none then need be loaded.
    READS_PIXELS: ClassVar[bool] = True

    def __init__(self, backbone: Any, task: TaskInfo) -> None:
        super().__init__()
        self.backbone, self.task = backbone, task
        if backbone is not None:
            self.head = nn.Linear(backbone.width, len(task.classes))
            # A random head would send noise through the pretrained layers in the first steps.
            nn.init.zeros_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    def forward(self, images: Tensor) -> Tensor:
        """Logits, (batch, classes). It never sees a group."""
        return self.head(self.backbone(images))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Named terms, which are logged and summed. Each is one number, or one for each case."""
        return {"loss": self.task.target.loss(self(batch.images).float(), batch.labels)}

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Groups for the optimiser, as in torch, where some parameters need another `lr` or `weight_decay`."""
        return []


def equal_shares(counts: Tensor) -> Tensor:
    """A case's weight in each cell, such that all cells weigh the same and the mean weight of a case is 1."""
    return torch.where(counts > 0, counts.sum() / (counts > 0).sum() / counts, 0)
