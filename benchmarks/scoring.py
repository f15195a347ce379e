"""Skewness scoring against a plain forward pass over the same images, and its memory at ten times the images."""

from collections.abc import Iterator

import torch
from timing import in_turns, peak_megabytes

from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.scoring import score
from fairtrial.studies.skewprune.settings import Resnet, Scoring, Vgg, Vit

NETWORKS = {  # settings, side, batch
    "VGG11, 224 px": (Vgg(family="vgg11"), 224, 4),
    "ViT-B/16, 224 px": (Vit(family="vit"), 224, 4),
    "ResNet-18, 64 px": (Resnet(family="resnet"), 64, 32),
    "VGG11 at 1/8 width, 64 px": (Vgg(family="vgg11", width=0.125, batch_norm=True), 64, 32),
}


def images(side: int, batch: int, count: int) -> Iterator[torch.Tensor]:
    one = torch.randn(batch, 3, side, side).contiguous(memory_format=torch.channels_last)
    return (one for _ in range(count))


def ratio(name: str) -> float:
    settings, side, batch = NETWORKS[name]
    network, batches = Network(settings, 8, side).eval(), list(images(side, batch, 1 if side > 64 else 4))
    layers = list(network.layers.values())
    plain = torch.no_grad()(lambda: [network(one) for one in batches])
    forward, scoring = in_turns(3, plain, lambda: score(network, layers, batches, Scoring()))
    return scoring / forward


def scored(count: int) -> None:
    settings, side, batch = NETWORKS["VGG11 at 1/8 width, 64 px"]
    network = Network(settings, 8, side)
    score(network, list(network.layers.values()), images(side, batch, count // batch), Scoring())


if __name__ == "__main__":
    for name in NETWORKS:
        print(f"{name}: scoring takes {ratio(name):.2f}x a forward pass", flush=True)
    for count in (800, 8000):
        print(f"{count:,} images: peak {peak_megabytes(scored, count):.0f} MB")
