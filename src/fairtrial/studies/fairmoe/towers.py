"""A tower cut after its last attention, so that one set of expert layers serves every backbone.

B is the batch, T tokens, D the tower's width and E the shared feature width.
"""

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.studies.fairmoe.experts import Plain, Routing
from fairtrial.studies.fairmoe.trunks import Parts


class Tower(nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.trunk, self.norm, self.scale, self.head = parts.trunk, parts.norm, parts.scale, parts.head
        self.embedding: nn.Module | None = Plain(parts.mlps[-1]) if parts.mlps else None
        self.feature: nn.Module | None = None
        self.mlps, self.blocks, self.pooled, self.subtract_input = parts.mlps, parts.blocks, parts.pooled, False

    def mlp(self, block: int | None) -> nn.Sequential:
        if not self.mlps:
            raise UserError("embedding experts need a transformer tower that pools one token, and this model has none")
        if block is not None and block >= len(self.mlps):
            raise UserError(f"copy_block is {block}, but a tower has only {len(self.mlps)} blocks")
        return self.mlps[-1 if block is None else block]

    def positions(self, inputs: Tensor) -> Tensor:
        if self.pooled:
            return self.pooled(inputs)
        return torch.zeros(len(inputs), dtype=torch.long, device=inputs.device)

    def forward(self, tokens: Tensor, pooled: Tensor) -> tuple[Tensor, dict[str, Routing]]:
        """The trunk's output (B, T, D) -> features (B, E), and the routing of each expert layer."""
        cases = torch.arange(len(tokens), device=tokens.device)
        x, routings = tokens[cases, pooled], {}
        if self.embedding is not None:
            if isinstance(self.embedding, Plain):  # no gate reads the other tokens
                tokens, pooled = x[:, None], torch.zeros_like(pooled)
            normed = self.norm(tokens)
            update, routings["embedding"] = self.embedding(normed, pooled)
            x = x + self.scale(update - normed[cases, pooled] if self.subtract_input else update)
        x = self.head(x)
        if self.feature is not None:
            x, routings["feature"] = self.feature(x[:, None], torch.zeros_like(pooled))
        return x, {name: routing for name, routing in routings.items() if routing is not None}
