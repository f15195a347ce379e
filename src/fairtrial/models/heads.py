"""The one fitter of heads: weighted logistic regression, with its L2 penalty chosen on held-out cases.

The objective is the weighted mean cross-entropy + penalty / 2 x the sum of squared weights. The bias is free.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairtrial.config.errors import UserError
from fairtrial.training.targets import Classes, Target

PENALTIES = np.logspace(2, -5, 15)  # for features of unit variance
PATIENCE = 2  # weaker penalties that are tried after the best so far
TOLERANCE = 1e-4  # of the largest gradient, in the scaled coordinates
MAX_STEPS = 2000
PROBE_PENALTY = 10  # on the sum of the cases' losses, where no penalty is chosen
ANY_CLASSES = Classes([])  # a loss reads no name


@dataclass(frozen=True)
class Sample:
    features: Tensor  # (cases, width), centred or nearly so
    labels: Tensor
    weights: Tensor  # one for each label
    target: Target = ANY_CLASSES

    def loss(self, logits: Tensor) -> Tensor:
        return self.target.mean_loss(logits.double(), self.labels, self.weights)


@dataclass(frozen=True)
class Head:
    weight: Tensor  # (classes, width)
    bias: Tensor
    penalty: float

    def probabilities(self, features: Tensor) -> np.ndarray:
        return F.linear(features, self.weight, self.bias).double().softmax(1).cpu().numpy()

    def unstandardised(self, mean: Tensor, sd: Tensor) -> "Head":
        """The same head, for the features as they were before `standardisation`."""
        return Head(self.weight / sd, self.bias - self.weight @ (mean / sd), self.penalty)


def standardisation(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's mean and SD. One that hardly varies here must not become huge on a new image."""
    sd = features.std(0, correction=0)
    return features.mean(0), torch.maximum(sd, 0.05 * sd.mean() + 1e-12)


class Regression:
    """It works along the features' principal axes, each scaled by its curvature, where L-BFGS needs few steps."""

    def __init__(self, sample: Sample, classes: int) -> None:
        self.sample = sample
        self.variances, self.axes = _principal_axes(sample.features)
        self.rotated = sample.features @ self.axes
        self.weight = self.rotated.new_zeros(classes, self.rotated.shape[1])
        self.bias = self.rotated.new_zeros(classes)

    def fit(self, penalty: float) -> Head:
        """From the last solution, which is near if the penalty is."""
        scale = (0.05 * self.variances + penalty + 1e-8).rsqrt()  # 0.05 stands for a typical p (1 - p)
        scaled, bias = (self.weight / scale).requires_grad_(), self.bias.clone().requires_grad_()
        optimiser = torch.optim.LBFGS(
            [scaled, bias], 1, MAX_STEPS, None, TOLERANCE, 1e-12, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            optimiser.zero_grad()
            weight = scaled * scale
            value = (
                self.sample.loss(F.linear(self.rotated, weight, bias)) + penalty / 2 * weight.double().square().sum()
            )
            value.backward()
            return value

        with torch.enable_grad():
            optimiser.step(objective)
        if optimiser.state[scaled]["func_evals"] >= MAX_STEPS:
            raise UserError(f"the probe does not converge with a penalty of {penalty:g}: set a larger `penalty`")
        self.weight, self.bias = (scaled * scale).detach(), bias.detach()
        return Head(self.weight @ self.axes.T, self.bias, penalty)


def _principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """The variance along each, and the axes as (width, axes). Few cases span few axes, which are quicker to find."""
    cases, width = features.shape
    if cases < width:
        _, lengths, axes = torch.linalg.svd(features, full_matrices=False)
        return lengths.square() / cases, axes.T
    variances, axes = torch.linalg.eigh((features.T @ features / cases).double())
    return variances.clamp(min=0).float(), axes.float()


def best_head(train: Sample, held_out: Sample, classes: int) -> Head:
    """The fit whose penalty gives the lowest weighted loss on `held_out`."""
    regression, heads, losses = Regression(train, classes), [], []
    for penalty in PENALTIES:
        heads.append(head := regression.fit(float(penalty)))
        losses.append(float(held_out.loss(F.linear(held_out.features, head.weight, head.bias))))
        # Under the strongest penalties the loss hardly moves, and its turns there say nothing of weaker ones.
        if penalty < 0.1 and len(losses) - 1 - np.argmin(losses) >= PATIENCE:
            break
    return heads[int(np.argmin(losses))]


def probe(features: np.ndarray, targets: np.ndarray, held_out: np.ndarray, classes: int) -> np.ndarray:
    """How much of a target can be read from fixed features: probabilities for `held_out`, (rows, classes)."""
    learnt, scored = (torch.tensor(one, dtype=torch.float32) for one in (features, held_out))
    mean, sd = standardisation(learnt)
    seen, labels = np.unique(targets, return_inverse=True)
    sample = Sample((learnt - mean) / sd, torch.from_numpy(labels), torch.ones(len(labels)))
    scores = np.zeros((len(held_out), classes))
    scores[:, seen] = Regression(sample, len(seen)).fit(PROBE_PENALTY / len(labels)).probabilities((scored - mean) / sd)
    return scores
