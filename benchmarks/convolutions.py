"""A training step of our ResNet-18, whose convolutions skip the taps that meet only padding, against timm's own."""

import timm
import torch
from timing import in_turns

from fairtrial.models.resnet import create_resnet, live_taps
from fairtrial.training.convolutions import guard_convolutions
from fairtrial.training.threads import threads


def stepper(network: torch.nn.Module, size: int):
    images = torch.randn(32, 3, size, size).contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        network(images).square().mean().backward()
        optimizer.step()

    return step


def main() -> None:
    for size, channels in ((28, (64, 128, 256, 512)), (32, (16, 32, 64, 128)), (64, (64, 128, 256, 512))):
        ours = create_resnet("resnet18", None, 8, channels=channels).to(memory_format=torch.channels_last)
        stock = timm.create_model("resnet18", num_classes=8, channels=channels).to(memory_format=torch.channels_last)
        guard_convolutions(stock)
        with threads(1), live_taps(ours, size):
            fast, slow = in_turns(15, stepper(ours, size), stepper(stock, size))
        print(
            f"{size} px, {channels[-1]} channels: {fast * 1e3:.0f} ms against {slow * 1e3:.0f} ms, {slow / fast:.1f}x"
        )


if __name__ == "__main__":
    main()
