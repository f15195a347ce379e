"""A worked example of a `Method`: a new layer, and a loss that draws each case towards its class's centre."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.training.method import Batch, Method, TaskInfo


class Prototypes(Method):
    def __init__(self, backbone: nn.Module, task: TaskInfo, width: int = 64, pull: float = 0.5) -> None:
        super().__init__(backbone, task)
        self.project = nn.Sequential(nn.Linear(self.head.in_features, width), nn.LayerNorm(width))
        self.head = nn.Linear(width, len(task.classes))
        self.centres = nn.Parameter(torch.zeros(len(task.classes), width))
        self.pull = pull

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.project(self.backbone(images)))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        features = self.project(self.backbone(batch.images))
        return {
            "loss": F.cross_entropy(self.head(features), batch.labels),
            "pull": self.pull * F.mse_loss(features, self.centres[batch.labels]),
        }
