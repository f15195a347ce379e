"""The image tower of an open_clip model."""

import json
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import checkpoints, loading
from fairtrial.models.libraries.base import Encode, Library
from fairtrial.models.normalisation import Normalisation, Statistics, agreed, stated

FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin", *loading.FILES)
# The real text tower is not needed, and building it may ask for a second model, as BiomedCLIP's does.
NO_TEXT = {"context_length": 1, "vocab_size": 1, "width": 1, "heads": 1, "layers": 1}


class OpenClip(Library):
    def own_size(self) -> int:
        size = self._vision.get("image_size", 224)
        return size if isinstance(size, int) else size[-1]

    def normalisation(self) -> Normalisation:
        settings = self.settings
        if settings.mean and settings.sd:
            return stated(settings.mean, settings.sd)
        architecture, _, tag = self.architecture.partition(":")
        if self._file or tag or settings.legacy or not settings.pretrained:
            return stated(*statistics_in(self._config["preprocess_cfg"]))
        return stated(*checkpoint_statistics(architecture, None, settings.model))

    def build(self, size: int) -> tuple[nn.Module, Encode]:
        import open_clip

        settings, config = self.settings, self._config
        if settings.pooling not in ("own", "pooler"):
            raise UserError(f"{settings.model}: an open_clip tower pools by itself, so leave out `pooling`")
        weights = self.weights if settings.pretrained else None
        # A tower from timm is resized once it has its weights, and open_clip's own gets resized weights.
        resized_later = weights and self._vision.get("timm_model_name") and size != self.own_size()
        vision = self._vision | {"timm_model_pretrained": False} | ({} if resized_later else {"image_size": size})
        # OpenAI's weights were trained with QuickGELU, which their tag says.
        quick = config["model_cfg"].get("quick_gelu") or config["preprocess_cfg"].get("quick_gelu")
        quick = settings.options.get("quick_gelu", bool(quick))
        model = open_clip.CLIP(config["model_cfg"]["embed_dim"], vision, NO_TEXT, quick_gelu=quick)
        if weights:
            self._fill(model)
        if resized_later and hasattr(model.visual.trunk, "set_input_size"):
            model.visual.trunk.set_input_size(img_size=(size, size))
        return model.visual, _encode

    def _fill(self, model: Any) -> None:
        from open_clip.convert import convert_state_dict
        from open_clip.model import resize_pos_embed

        assert self.weights
        stored = convert_state_dict(model, loading.read_state(self.weights, FILES))
        tower = checkpoints.without_prefix(stored, model.visual.state_dict(), self.weights, self.settings.prefix)
        state = {f"visual.{name}": tensor for name, tensor in tower.items()}
        resize_pos_embed(state, model)
        tower = {name.removeprefix("visual."): tensor for name, tensor in state.items()}
        checkpoints.Misfits(*model.visual.load_state_dict(tower, strict=False)).refuse(self.weights)

    @cached_property
    def _file(self) -> Path | None:
        if self.architecture:
            return self.settings.config_beside()
        assert self.weights
        return self.weights.file("open_clip_config.json")

    @cached_property
    def _config(self) -> dict[str, Any]:
        import open_clip

        if self._file is None:
            architecture, _, tag = self.architecture.partition(":")
            published = open_clip.get_pretrained_cfg(architecture, tag)
            return {"model_cfg": open_clip.get_model_config(architecture), "preprocess_cfg": published}
        with self.settings.reading():
            config = json.loads(self._file.read_bytes())
        if not {"embed_dim", "vision_cfg"} <= config.get("model_cfg", {}).keys():
            raise UserError(f"{self.settings.model}: its open_clip_config.json describes no image tower")
        return {"preprocess_cfg": {}} | config

    @cached_property
    def _vision(self) -> dict[str, Any]:
        from open_clip.model import CLIPVisionCfg

        known = {one.name for one in fields(CLIPVisionCfg)} - {"timm_model_name", "timm_model_pretrained"}
        self.require_options_among(known | {"quick_gelu"})
        changes = {name: value for name, value in self.settings.options.items() if name in known}
        return self._config["model_cfg"]["vision_cfg"] | changes


def _encode(tower: nn.Module, images: Tensor) -> Tensor:
    output = tower(images)
    return output[0] if isinstance(output, tuple) else output  # CoCa's tower adds its tokens


def statistics_in(preprocess: dict[str, Any]) -> Statistics:
    from open_clip import OPENAI_DATASET_MEAN, OPENAI_DATASET_STD

    return preprocess.get("mean") or OPENAI_DATASET_MEAN, preprocess.get("std") or OPENAI_DATASET_STD


def checkpoint_statistics(architecture: str, config: Path | None, model: str) -> Statistics:
    """The mean and SD of weights without a tag: their config's, or else those of all the architecture's tags."""
    import open_clip

    if config:
        return statistics_in(json.loads(config.read_bytes()).get("preprocess_cfg", {}))
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    published = (statistics_in(open_clip.get_pretrained_cfg(architecture, tag)) for tag in tags)
    return agreed(
        published, model, "Give `mean` and `sd`, or put its open_clip_config.json beside it"
    ) or statistics_in({})
