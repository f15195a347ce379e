"""The expert layer at ViT-B size against computing all experts for all tokens, forward and backward."""

import torch
from timing import in_turns
from torch import Tensor, nn

from fairtrial.studies.fairmoe.experts import embedding_layer
from fairtrial.studies.fairmoe.settings import Experts

BATCH, TOKENS, WIDTH = 16, 197, 768


def main() -> None:
    torch.manual_seed(0)
    mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
    layer = embedding_layer(mlp, Experts(num_experts=10, top_k=3))
    for parameter in layer.experts.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)  # they start as equal copies
    tokens, pooled = torch.randn(BATCH, TOKENS, WIDTH, requires_grad=True), torch.zeros(BATCH, dtype=torch.long)

    def step(output: Tensor) -> Tensor:
        layer.zero_grad()
        output.square().sum().backward()
        return output.detach()

    def ours() -> Tensor:
        return step(layer(tokens, pooled)[0])

    def dense() -> Tensor:
        weights = layer.route(tokens).weights
        return step(sum(weights[..., j, None] * expert(tokens) for j, expert in enumerate(layer.experts))[:, 0])

    torch.testing.assert_close(ours(), dense())
    fast, slow = in_turns(2, ours, dense)
    print(f"batch {BATCH}: dense {slow:.2f} s, ours {fast:.3f} s, {slow / fast:.0f}x, with the same pooled output")


if __name__ == "__main__":
    main()
