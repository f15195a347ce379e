"""Run a frozen image network in the precision that its settings name."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from fairtrial.training.devices import precision


@contextmanager
def frozen_precision(network: nn.Module, name: str) -> Iterator[None]:
    """The convolution that reads the pixels stays in float32: most of bfloat16's error would come from there."""
    stem = next((one for one in network.modules() if isinstance(one, nn.Conv2d) and one.in_channels in (1, 3)), None)
    if stem is None or name == "float32":
        with precision(name):
            yield
        return
    forward = stem.forward

    def exact(images: Tensor) -> Tensor:
        with precision("float32"):
            return forward(images)

    stem.forward = exact  # type: ignore[method-assign,assignment]
    try:
        with precision(name):
            yield
    finally:
        del stem.forward
