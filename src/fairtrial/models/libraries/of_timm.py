"""An image model of timm."""

import inspect
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import checkpoints, loading
from fairtrial.models.libraries.base import Encode, Library
from fairtrial.models.normalisation import Normalisation, agreed, stated
from fairtrial.models.pooling import Outputs

FILES = (*loading.FILES, "open_clip_model.safetensors", "open_clip_pytorch_model.bin")


class Timm(Library):
    def own_size(self) -> int:
        size = self.settings.options.get("img_size", self._skeleton.pretrained_cfg["input_size"])
        return size if isinstance(size, int) else size[-1]

    def normalisation(self) -> Normalisation:
        """timm's processor is made from these entries of the config alone."""
        import timm

        settings, config = self.settings, self._skeleton.pretrained_cfg
        channels = settings.options.get("in_chans", config["input_size"][0])
        if settings.mean and settings.sd:
            return stated(settings.mean, settings.sd, channels)
        untagged = settings.is_file and "." not in self.architecture and not settings.config_beside()
        if untagged and settings.pretrained and not settings.legacy:
            tags = timm.list_pretrained(f"{self.architecture}.*")
            published: list[Any] = [timm.get_pretrained_cfg(tag) for tag in tags]
            remedy = f"Give `mean` and `sd`, or add the tag that it started from to `architecture`: {', '.join(tags)}"
            agreed(((one.mean, one.std) for one in published), settings.model, remedy)
        return stated(config["mean"], config["std"], channels)

    def build(self, size: int) -> tuple[nn.Module, Encode]:
        options = self._options | {"num_classes": 0}
        if self._skeleton.pretrained_cfg.get("fixed_input_size"):
            options["img_size"] = size
        return self._filled(options), self._encode

    def _encode(self, network: Any, images: Tensor) -> Tensor:
        pooling, leading = self.settings.pooling, getattr(network, "num_prefix_tokens", 0)
        output = network(images) if pooling in ("own", "pooler") else network.forward_features(images)
        if output.ndim == 2:
            return output
        if output.ndim == 4 and getattr(network, "output_fmt", "") == "NHWC":
            output = output.permute(0, 3, 1, 2)
        outputs = Outputs(output, leading)
        return outputs.pool(outputs.offered()[0] if pooling == "own" else pooling)

    def _filled(self, options: dict[str, Any]) -> nn.Module:
        import timm

        settings, weights = self.settings, self.weights
        if not (weights and settings.pretrained):
            return timm.create_model(self._name, **options)
        if settings.legacy:  # a stored head was fitted on whatever timm loaded
            source = {"file": str(weights.file(""))} if weights.is_file else None
            return timm.create_model(self._name, pretrained=True, pretrained_cfg_overlay=source, **options)
        whole = self._skeleton
        stored = loading.read_state(weights, FILES)
        state = checkpoints.without_prefix(stored, whole.state_dict(), weights, settings.prefix)
        # Through timm, which converts other layouts and resizes position embeddings.
        overlay = {"source": "", "state_dict": state}
        with checkpoints.noting_misfits() as misfits:
            network: Any = timm.create_model(self._name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
        del network.pretrained_cfg["state_dict"]
        misfits.refuse(weights, spare={*whole.state_dict(), *dict(whole.named_buffers())})
        return network

    @cached_property
    def _name(self) -> str:
        weights = self.weights
        if config := self.settings.config_beside():
            return f"local-dir:{config.parent}"
        if weights is None or weights.is_file:
            return self.architecture
        return f"local-dir:{weights.model}" if weights.local else f"hf-hub:{weights.model}@{weights.revision}"

    @cached_property
    def _options(self) -> dict[str, Any]:
        if not self.settings.options:
            return {}
        kinds = [kind for kind in type(self._on_meta({})).__mro__ if issubclass(kind, nn.Module)]
        known = {name for kind in kinds for name in inspect.signature(kind.__init__).parameters}
        self.require_options_among(known - {"self", "args", "kwargs", "cfg", "device", "dtype"})
        return {name: _layer(name, value) for name, value in self.settings.options.items()}

    @cached_property
    def _skeleton(self) -> Any:
        """The network with its head, but with no values: for its config and its weights' names."""
        return self._on_meta(self._options)

    def _on_meta(self, options: dict[str, Any]) -> Any:
        import timm

        try:
            with torch.device("meta"):
                return timm.create_model(self._name, **options)
        except (RuntimeError, AssertionError, TypeError, ValueError, KeyError, OSError) as error:
            raise UserError(f"timm cannot build {self.settings.model}: {error}") from None


def _layer(option: str, value: Any) -> Any:
    """`SwiGLUPacked` or `SiLU` as that layer. Only timm's and torch's layers can be named: nothing is imported."""
    import timm.layers

    if not (option.endswith(("_layer", "_fn")) and isinstance(value, str)) or value.islower():
        return value  # timm knows words such as `silu` itself
    name = value.removeprefix("timm.layers.").removeprefix("torch.").removeprefix("nn.")
    found = vars(timm.layers).get(name) or vars(nn).get(name)
    kind = getattr(found, "func", found)  # some of timm's layers are partial calls
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"`{option}: {value}` is no layer of timm.layers or torch.nn")
    return found
