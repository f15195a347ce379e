"""Mixture-of-experts layers. B is the batch, T tokens, D the width and M experts."""

import copy
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fairtrial.studies.fairmoe.settings import Experts
from fairtrial.training.job import count_parameters


class QuickGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


@dataclass(frozen=True)
class Routing:
    weights: Tensor  # (B, T, M) gate weights, zero outside the top k and beyond capacity
    chosen: Tensor  # (B, T, M) whether an expert is among a token's top k
    kept: Tensor  # (B, T, M) whether it also had room


def capacity(factor: float, tokens: int, top: int, experts: int) -> int:
    """How many tokens of one case an expert takes: floor(C T k / M), and at least one."""
    return max(1, math.floor(round(factor * tokens * top / experts, 9)))


def route(probabilities: Tensor, top: int, limit: int | None, *, at_random: bool = False) -> Routing:
    """Keep each token's `top` weights, then each expert's `limit` largest. Nothing is renormalised."""
    nothing = torch.zeros_like(probabilities, dtype=torch.bool)
    kept = chosen = nothing.scatter(2, probabilities.topk(top, 2).indices, True)
    if limit is not None and limit < probabilities.shape[1]:
        rank = torch.rand_like(probabilities) if at_random else probabilities
        kept = chosen & nothing.scatter(1, rank.masked_fill(~chosen, -1).topk(limit, 1).indices, True)
    return Routing(probabilities * kept, chosen, kept)


class Mixture(nn.Module):
    """Gates every token, but runs experts for the pooled token alone: nothing reads the others afterwards."""

    def __init__(
        self, gate: nn.Module, experts: list[nn.Sequential], top: int, settings: Experts | None = None
    ) -> None:
        super().__init__()
        self.gate, self.experts, self.top, self.settings = gate, nn.ModuleList(experts), top, settings

    def route(self, tokens: Tensor) -> Routing:
        limit, settings = None, self.settings
        if settings and settings.capacity_factor:
            limit = capacity(
                settings.capacity_factor, settings.capacity_tokens or tokens.shape[1], self.top, len(self.experts)
            )
        at_random = settings is not None and settings.drop == "random"
        return route(self.gate(tokens).float().softmax(2), self.top, limit, at_random=at_random)

    def forward(self, tokens: Tensor, pooled: Tensor) -> tuple[Tensor, Routing | None]:
        """(B, T, D) and each case's pooled position (B,) -> that token's output (B, D)."""
        routing = self.route(tokens)
        cases = torch.arange(len(tokens), device=tokens.device)
        inputs, weights, kept = tokens[cases, pooled], routing.weights[cases, pooled], routing.kept[cases, pooled]
        if not tokens.is_cpu:  # there, waiting to learn each expert's rows costs more than B rows for all
            return (torch.stack([expert(inputs) for expert in self.experts], 2) * weights[:, None]).sum(2), routing
        output = torch.zeros_like(inputs, dtype=weights.dtype)
        # An idle expert runs on no rows, and so gets a zero gradient, as it does when all tokens are computed.
        for index, expert in enumerate(self.experts):
            own = kept[:, index].nonzero()[:, 0]
            output = output.index_add(0, own, expert(inputs[own]) * weights[own, index, None])
        return output, routing


class Plain(nn.Module):
    """One MLP in a mixture's place."""

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp

    def forward(self, tokens: Tensor, pooled: Tensor) -> tuple[Tensor, Routing | None]:
        return self.mlp(tokens[torch.arange(len(tokens), device=tokens.device), pooled]), None


def embedding_layer(mlp: nn.Sequential, settings: Experts) -> Mixture | Plain:
    """The layer that replaces a block's MLP (linear, activation, linear). Its experts start as copies of it."""
    mlp = copy.deepcopy(mlp).requires_grad_(True)
    if settings.relu:
        mlp[1] = nn.ReLU()
    hidden, width = mlp.state_dict()["0.weight"].shape
    experts = [copy.deepcopy(mlp) for _ in range(settings.num_experts)]
    mixture = Mixture(_mlp(width, width // 4, settings.num_experts, nn.ReLU()), experts, settings.top_k, settings)
    if not settings.dense:
        return mixture
    dense = _as_large_as(mixture, width, mlp[1])
    state, old = dense.state_dict(), mlp.state_dict()
    # The added units start with no output, so that the layer starts as the pretrained MLP.
    state["0.weight"][:hidden], state["0.bias"][:hidden] = old["0.weight"], old["0.bias"]
    state["2.weight"][:, :hidden], state["2.weight"][:, hidden:] = old["2.weight"], 0
    state["2.bias"][:] = old["2.bias"]
    return Plain(dense)


def feature_layer(width: int, count: int, settings: Experts) -> Mixture | Plain:
    """The layer on the projected feature, which is its only token. It starts at random and has no residual."""
    experts = [_mlp(width, 4 * width, width, nn.ReLU()) for _ in range(count)]
    mixture = Mixture(_mlp(width, width // 4, count, QuickGelu()), experts, min(count, settings.feature_top or count))
    return Plain(_as_large_as(mixture, width, nn.ReLU())) if settings.dense else mixture


def _mlp(inputs: int, hidden: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), activation, nn.Linear(hidden, outputs))


def _as_large_as(mixture: Mixture, width: int, activation: nn.Module) -> nn.Sequential:
    # An MLP with H hidden units has H (2 D + 1) + D parameters.
    return _mlp(width, round((count_parameters(mixture) - width) / (2 * width + 1)), width, activation)
