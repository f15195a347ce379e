"""The parts of data-free distillation: the teacher, the image generator and the losses."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.studies.fedmme.model import Fusion
from fairtrial.training import devices


class Teacher(nn.Module):
    """The mean of the clients' logits."""

    def __init__(self, clients: Sequence[Fusion], precision: str = "float32") -> None:
        super().__init__()
        self.precision = precision
        self.clients = nn.ModuleList(clients).requires_grad_(False)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        with devices.precision(self.precision):
            return torch.stack([client(images).float() for client in self.clients]).mean(0)

    def with_activation(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the mean absolute pooled feature."""
        logits, sizes = [], []
        for client in self.clients:
            assert isinstance(client, Fusion)
            with devices.precision(self.precision):
                features = client.features(images)
                logits.append(client.head(features).float())
            sizes.append(features.float().abs().mean())
        return torch.stack(logits).mean(0), torch.stack(sizes).mean()

    def with_statistics(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the sum of `statistics_gap` over every batch-norm layer of every client."""
        gaps: list[Tensor] = []
        layers = [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)]
        hooks = [
            layer.register_forward_pre_hook(lambda own, x: gaps.append(statistics_gap(own, x[0]))) for layer in layers
        ]
        try:
            return self(images), torch.stack(gaps).sum()
        finally:
            for hook in hooks:
                hook.remove()


def statistics_gap(layer: nn.Module, inputs: Tensor) -> Tensor:
    """|batch mean - running mean| + |batch variance - running variance|, as L2 norms over channels."""
    # This form keeps only `inputs` for the backward pass, as the layer does anyway. A centred copy would add half.
    mean, squares = (part.mean((0, 2, 3), dtype=torch.float32) for part in (inputs, inputs * inputs))
    variance = squares - mean * mean
    return (mean - layer.running_mean).norm() + (variance - layer.running_var).norm()  # type: ignore[operator]


def divergence(teacher: Tensor, student: Tensor, temperature: float = 1) -> Tensor:
    """temperature^2 KL(teacher || student) of the softened logits, for each image."""
    target, guess = (F.log_softmax(logits / temperature, 1) for logits in (teacher, student))
    return temperature**2 * (target.exp() * (target - guess)).sum(1)


def disagreement(teacher: Tensor, student: Tensor) -> Tensor:
    """DENSE's boundary term: the batch mean of the divergence, counted only where the top classes differ."""
    return (divergence(teacher, student) * (teacher.argmax(1) != student.argmax(1))).mean()


def negative_entropy(logits: Tensor) -> Tensor:
    """DAFL's sum of p log10 p over the batch's mean probabilities. It is lowest when all classes are drawn alike."""
    mean = logits.softmax(1).mean(0).clamp(min=1e-12)
    return (mean * mean.log10()).sum()


def variation(x: Tensor) -> Tensor:
    """The L2 norms of neighbour differences over the whole batch: across, down and along both diagonals."""
    across, down = x[..., :-1] - x[..., 1:], x[..., :-1, :] - x[..., 1:, :]
    diagonals = x[..., 1:, :-1] - x[..., :-1, 1:], x[..., :-1, :-1] - x[..., 1:, 1:]
    return torch.stack([difference.norm() for difference in (across, down, *diagonals)]).sum()


class Generator(nn.Module):
    """DAFL's generator, up to its last activation. DENSE's has no inner biases, the default eps and its own start.

    The papers upsample twice, which at 224 px needs over 100M weights in the first layer. Above 32 px we start from
    at most 8 px and add stages.
    """

    def __init__(self, noise: int, channels: int, size: int, *, dense: bool) -> None:
        super().__init__()
        stages = max(2, math.ceil(math.log2(size / 8)))
        side = math.ceil(size / 2**stages)
        layers = [
            nn.Linear(noise, channels * side**2),
            nn.Unflatten(1, (channels, side, side)),
            nn.BatchNorm2d(channels),
        ]
        for outputs in [channels] * (stages - 1) + [channels // 2]:
            conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=not dense)
            layers += [
                nn.Upsample(scale_factor=2),
                conv,
                nn.BatchNorm2d(outputs, 1e-5 if dense else 0.8),
                nn.LeakyReLU(0.2),
            ]
        self.layers, self.size = nn.Sequential(*layers, nn.Conv2d(channels // 2, 3, 3, padding=1)), size
        for layer in self.layers if dense else []:
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.BatchNorm2d):
                nn.init.normal_(layer.weight, float(isinstance(layer, nn.BatchNorm2d)), 0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, noise: Tensor) -> Tensor:
        return self.layers(noise)[..., : self.size, : self.size].contiguous(memory_format=torch.channels_last)
