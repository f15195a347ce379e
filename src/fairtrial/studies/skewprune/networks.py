"""VGG11, timm's ResNets and ViT, each with the layers that can be pruned."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import loading
from fairtrial.models.resnet import create_resnet
from fairtrial.models.starting import require_usual, statistics_for
from fairtrial.studies.skewprune.checks import size_problems
from fairtrial.studies.skewprune.prunable import Heads, PaddedProjection, PrunableLayer, prunable_channels
from fairtrial.studies.skewprune.settings import Kind, Resnet, Vgg, Vit
from fairtrial.training.pixels import IMAGENET, SYMMETRIC

Kept = dict[str, list[int]]  # for each pruned layer, the original indices of the units that stay


class Network(nn.Module):
    def __init__(self, settings: Vgg | Resnet | Vit, classes: int, size: int, *, pretrained: bool = True) -> None:
        """With `pretrained` off, the same architecture is built without reading any weights."""
        super().__init__()
        for problem in size_problems(settings, size):
            raise UserError(problem)
        builders: dict[str, Callable[..., tuple[nn.Module, list[PrunableLayer]]]] = {
            "vgg11": _vgg,
            "resnet": _resnet,
            "vit": _vit,
        }
        self.model, layers = builders[settings.family](settings, classes, size, pretrained)
        self.layers = {layer.name: layer for layer in layers}
        weights, usual = getattr(settings, "weights", None), SYMMETRIC if isinstance(settings, Vit) else IMAGENET
        if pretrained:
            require_usual(weights, usual)
        self.statistics = statistics_for(weights, usual)
        self.kept: Kept = {}
        self._lay_out()

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def of_kind(self, kind: Kind, layers: str = "all") -> list[PrunableLayer]:
        found = [layer for layer in self.layers.values() if layer.kind == kind]
        return found if layers == "all" else found[-1:]

    def indices(self, name: str) -> list[int]:
        """The original index of each unit that a layer still has."""
        return self.kept.get(name, list(range(self.layers[name].units)))

    def prune(self, kept: Mapping[str, Sequence[int]]) -> "Network":
        for name, indices in kept.items():
            layer, present = self.layers[name], self.indices(name)
            if not indices:
                raise ValueError(f"{name} would be left with no unit")
            if len(indices) < len(present):
                self.kept[name] = sorted(indices)
                layer.shrink(torch.tensor([present.index(i) for i in self.kept[name]], device=layer.filters().device))
        self._lay_out()
        return self

    def _lay_out(self) -> None:
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def watching(modules: Mapping[str, nn.Module], see: Callable[[str, Tensor], None]) -> Iterator[None]:
    """Call `see` with each module's output as it is made, before an in-place ReLU can change it."""
    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(lambda _, __, maps, name=name: see(name, maps)))
        yield


def _vgg(settings: Vgg, classes: int, size: int, pretrained: bool) -> tuple[nn.Module, list[PrunableLayer]]:
    from torchvision.models import vgg

    layout = [item if item == "M" else max(2, round(int(item) * settings.width)) for item in vgg.cfgs["A"]]
    features = vgg.make_layers(layout, settings.batch_norm)
    side, hidden = 7 if settings.pretrained else min(7, size // 32), max(2, round(4096 * settings.width))
    with torch.device("meta"):  # the stock classifier is replaced, so its 124M weights are never made
        model = vgg.VGG(features, init_weights=False)
    model.avgpool = nn.Identity() if size // 32 == side else nn.AdaptiveAvgPool2d(side)  # on CUDA, not deterministic
    for index, inputs, outputs in ((0, int(layout[-2]) * side**2, hidden), (3, hidden, hidden), (6, hidden, classes)):
        model.classifier[index] = nn.Linear(inputs, outputs)
    convs = [index for index, layer in enumerate(features) if isinstance(layer, nn.Conv2d)]
    for index in convs:
        nn.init.kaiming_normal_(features[index].weight, mode="fan_out", nonlinearity="relu")
        nn.init.zeros_(features[index].bias)
    if settings.pretrained and pretrained:
        loading.fill_from_torchvision(model, "vgg11_bn" if settings.batch_norm else "vgg11", head="classifier.6")

    layers = []
    readers = [*(features[index] for index in convs[1:]), model.classifier[0]]
    for index, reader in zip(convs, readers, strict=True):
        norm, pool = features[index + 1] if settings.batch_norm else None, features[index + 2 + settings.batch_norm]
        if isinstance(pool, nn.MaxPool2d):
            layers.append(prunable_channels(f"features.{index}", features[index], norm, pool, reader))
    return model, layers


def _resnet(settings: Resnet, classes: int, size: int, pretrained: bool) -> tuple[nn.Module, list[PrunableLayer]]:
    """Only the channels inside a block are pruned: the residual path keeps its width."""
    model, layers = create_resnet(settings.name, settings.weights if pretrained else None, classes), []
    for name, block in model.named_modules():
        if re.fullmatch(r"layer\d\.\d+", name):
            if block.conv2.groups > 1 or getattr(block, "se", None):
                raise UserError(f"{settings.name} has grouped convolutions or attention, which cannot be pruned here")
            layers.append(prunable_channels(f"{name}.conv1", block.conv1, block.bn1, block.act1, block.conv2))
            if hasattr(block, "conv3"):
                layers.append(prunable_channels(f"{name}.conv2", block.conv2, block.bn2, block.act2, block.conv3))
    return model, layers


def _vit(settings: Vit, classes: int, size: int, pretrained: bool) -> tuple[nn.Module, list[PrunableLayer]]:
    from timm.models.vision_transformer import VisionTransformer

    model: Any = VisionTransformer(
        size,
        settings.patch_size,
        num_classes=classes,
        embed_dim=settings.width,
        depth=settings.depth,
        num_heads=settings.heads,
        norm_layer=lambda width, **_: nn.LayerNorm(width, eps=1e-12),  # transformers' default, which the weights expect
    )
    if settings.weights and pretrained:
        loading.fill(model, settings.weights, head="head", rename=partial(_adapted, grid=model.patch_embed.grid_size))
    model.patch_embed.proj = PaddedProjection(model.patch_embed.proj)
    layers = [model.patch_embed.proj.prunable()]
    for index, block in enumerate(model.blocks):
        block.attn = Heads(block.attn.qkv, block.attn.proj, settings.heads)
        layers.append(block.attn.prunable(f"block {index}"))
    return model, layers


def _adapted(state: dict[str, Tensor], grid: list[int]) -> dict[str, Tensor]:
    """A checkpoint with its position embedding interpolated to this grid of patches."""
    from timm.layers import resample_abs_pos_embed

    state = _timm_names(state)
    return state | {"pos_embed": resample_abs_pos_embed(state["pos_embed"], grid)}


def _timm_names(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """A ViT checkpoint in transformers' file layout, under timm's names. One of timm's own stays as it is."""
    names = {
        r"^vit\.": "",
        r"embeddings\.cls_token": "cls_token",
        r"embeddings\.position_embeddings": "pos_embed",
        r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
        r"encoder\.layer": "blocks",
        r"attention\.output\.dense": "attn.proj",
        r"intermediate\.dense": "mlp.fc1",
        r"output\.dense": "mlp.fc2",
        "layernorm_before": "norm1",
        "layernorm_after": "norm2",
        "layernorm": "norm",
    }
    renamed = {}
    for key, value in state.items():
        for old, new in names.items():
            key = re.sub(old, new, key)
        if not key.startswith(("classifier", "pooler")):
            renamed[key] = value
    for key in [key for key in renamed if ".query." in key]:
        thirds = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("attention.attention.query", "attn.qkv")] = torch.cat(thirds)
    return renamed
