"""The contrastive loss, FairCLIP's Sinkhorn term and Fair-MoE's variance terms."""

from collections.abc import Iterator

import numpy as np
import ot
import torch
import torch.nn.functional as F
from torch import Tensor

from fairtrial.studies.fairmoe.model import Clip
from fairtrial.studies.fairmoe.settings import Variance
from fairtrial.training.data import Groups

# Up to this ratio of blur to the samples' range, the divergence is taken at its limit. The two differ by at most
# blur^2 log(n), and Sinkhorn's iteration would need about (range / blur)^2 steps.
SHARP = 0.02
TINY_BLUR = 1e-3  # sharp at any range, so that no step waits for the device to learn it


def contrastive(logits: Tensor) -> Tensor:
    """Each pair's mean of row-wise and column-wise cross-entropy, with the diagonal as the target."""
    target = torch.arange(len(logits), device=logits.device)
    return (F.cross_entropy(logits, target, reduction="none") + F.cross_entropy(logits.T, target, reduction="none")) / 2


def sinkhorn(x: Tensor, y: Tensor, blur: float) -> Tensor:
    """The debiased Sinkhorn divergence of two sets of numbers, with cost (a - b)^2 / 2 and epsilon = blur^2."""
    x, y = x.double(), y.double()
    both = torch.cat([x, y]).detach()
    if blur <= TINY_BLUR or not blur > SHARP * (both.max() - both.min()):  # NaN too, which the loop reports
        return (ot.wasserstein_1d(x[:, None], y[:, None], p=2)[0] / 2).float()
    return (_entropic(x, y, blur) - _entropic(x, x, blur) / 2 - _entropic(y, y, blur) / 2).float()


def _entropic(x: Tensor, y: Tensor, blur: float) -> Tensor:
    cost = (x[:, None] - y) ** 2 / 2
    a, b = (torch.full_like(side, 1 / len(side)).detach() for side in (x, y))
    plan = ot.sinkhorn(a, b, cost.detach(), blur**2, "sinkhorn_log", numItermax=5000, stopThr=1e-7, warn=False)
    # At the optimal plan, the gradient flows through the cost alone.
    return (plan * cost).sum() + blur**2 * torch.xlogy(plan, plan * cost.numel()).sum()


def similarities(logits: Tensor, form: str, *, of_group: bool) -> Tensor:
    """One number per case. The official code mixes in unmatched pairs, and normalises only the group's side."""
    if form == "paper":
        return logits.diagonal()
    mixed = (logits * logits.T).sum(1)
    return mixed / mixed.sum() if of_group else mixed


def gate_variances(weights: Tensor) -> Tensor:
    """Each expert's unbiased variance over all cases and tokens: (B, T, M) -> (M,)."""
    return weights.flatten(0, 1).var(0)


def variance_gap(overall: Tensor, groups: list[Tensor], settings: Variance) -> Tensor:
    """F = sum_g sum_j (Var(O[:, j]) - Var(O_g[:, j]))^2, from each side's `gate_variances`."""
    differences = torch.stack([overall - group for group in groups])  # (groups, experts)
    gap = (differences.mean(1) if settings.form == "averaged" else differences).square().sum()
    return gap - overall.mean() if settings.reward else gap


def endless_batches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """As a method of `Objective`, this would keep a finished run's model and gradients alive in a cycle."""
    waiting = rows[:0]
    while True:
        while len(waiting) < size:
            waiting = np.concatenate([waiting, rng.permutation(rows)])
        yield waiting[:size]
        waiting = waiting[size:]


class Objective:
    """The loss terms of one step. Each group adds a batch of its own, which carries no gradient."""

    def __init__(self, model: Clip, rows: np.ndarray, groups: Groups, rng: np.random.Generator) -> None:
        self.model, self.settings = model, model.settings
        members = [rows[groups.codes[rows] == code] for code in range(len(groups.names))]
        used = self.settings.sinkhorn.weight or self.settings.variance_layers()
        self.members = [own for own in members if len(own) and used]
        self.restart(rng)

    def restart(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.streams = [endless_batches(own, self.settings.group_batch_size, rng) for own in self.members]

    def __call__(self, rows: np.ndarray, augmentation: np.random.Generator) -> dict[str, Tensor]:
        logits, routings = self.model.pairs(rows, augmentation)
        terms = {"contrastive": contrastive(logits)}
        with torch.no_grad():
            groups = [self.model.pairs(next(stream), self.rng) for stream in self.streams]
        if (fair := self.settings.sinkhorn).weight:
            x = similarities(logits, fair.form, of_group=False)
            each = [sinkhorn(x, similarities(own, fair.form, of_group=True), fair.blur) for own, _ in groups]
            terms["sinkhorn"] = fair.weight * torch.stack(each).sum()
        for layer in self.settings.variance_layers():
            each = [gate_variances(own[layer].weights) for _, own in groups]
            gap = variance_gap(gate_variances(routings[layer].weights), each, self.settings.variance)
            terms[f"variance_{layer}"] = self.settings.variance.weight * gap
        return terms
