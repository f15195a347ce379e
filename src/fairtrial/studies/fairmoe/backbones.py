"""Load open_clip's CLIP, or a DINOv2 and a BERT model, and cut each tower into the same parts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.models import loading
from fairtrial.models.frozen_precision import frozen_precision
from fairtrial.models.libraries import library_of
from fairtrial.models.libraries.of_open_clip import checkpoint_statistics, statistics_in
from fairtrial.models.normalisation import RGB, Normalisation, stated
from fairtrial.models.settings import Pretrained
from fairtrial.models.weights import Weights
from fairtrial.studies.fairmoe.backbone_settings import Backbone
from fairtrial.studies.fairmoe.trunks import Parts, Trunk, take
from fairtrial.training.pixels import IMAGENET


@dataclass
class Loaded:
    image: Parts
    text: Parts
    tokenise: Callable[[list[str]], Tensor]  # -> (texts, tokens); a long text is cut and keeps its end token
    width: int
    scale: float


def load(backbone: Backbone, size: int) -> Loaded:
    return cut_clip(*open_clip_model(backbone, size)) if backbone.clip else _pair(backbone)


def normalisation(backbone: Backbone) -> Normalisation:
    if backbone.mean and backbone.sd:
        return stated(backbone.mean, backbone.sd)
    if checkpoint := backbone.checkpoint:
        config = checkpoint.file_if_there("open_clip_config.json")
        return stated(*checkpoint_statistics(str(backbone.clip), config, checkpoint.model))
    if backbone.image is None:
        return stated(*statistics_in(open_clip_entry(backbone)[1]))
    if not backbone.image.file_if_there("preprocessor_config.json"):
        return stated(*IMAGENET)  # as DINOv2 was published
    found = library_of(Pretrained(**dict(backbone.image))).normalisation()
    if found.mix != RGB:
        raise UserError(f"{backbone.image.model} takes {found}; this tower must take red, green and blue")
    return found


def frozen_trunk(trunk: Trunk, images: Tensor, backbone: Backbone) -> Tensor:
    with frozen_precision(trunk, backbone.precision):
        return trunk.eval()(images).float()


def open_clip_entry(backbone: Backbone) -> tuple[dict[str, Any], dict[str, Any]]:
    """What open_clip knows of the architecture, and of its pretrained weights."""
    import open_clip

    name, tag = str(backbone.clip), backbone.pretrained
    if (config := open_clip.get_model_config(name)) is None:
        raise UserError(f"open_clip has no model '{name}' ({suggest(name, open_clip.list_models())})")
    weights = open_clip.get_pretrained_cfg(name, tag) if tag else {}
    if tag and not weights:
        raise UserError(
            f"{name} has no weights '{tag}' ({suggest(tag, open_clip.list_pretrained_tags_by_model(name))})"
        )
    return config, weights


def quick_gelu(backbone: Backbone) -> bool | None:
    """Whether the weights were trained with QuickGELU, as OpenAI's were. None if nothing says."""
    if backbone.activation:
        return backbone.activation == "quick_gelu"
    config, weights = open_clip_entry(backbone)
    if config.get("quick_gelu") or not backbone.checkpoint:
        return bool(config.get("quick_gelu") or weights.get("quick_gelu"))
    if beside := backbone.checkpoint.file_if_there("open_clip_config.json"):
        return bool(json.loads(beside.read_bytes()).get("model_cfg", {}).get("quick_gelu"))
    return None


def open_clip_model(backbone: Backbone, size: int) -> tuple[Any, Any, int]:
    """The whole model, its tokeniser and its feature width."""

    name, (config, _) = str(backbone.clip), open_clip_entry(backbone)
    shape = {part: config[part] | changes for part, changes in backbone.shape.items()}
    if "vision_cfg" in shape:  # it replaces the whole section, the forced size included
        shape["vision_cfg"]["image_size"] = size
    width = backbone.width or config["embed_dim"]
    weights, quick = backbone.checkpoint or backbone.pretrained, bool(quick_gelu(backbone))
    model = loading.open_clip_network(name, weights, size, quick_gelu=quick, embed_dim=width, **shape)
    if backbone.gradient_checkpointing:
        model.set_grad_checkpointing(True)
    length = shape.get("text_cfg", {}).get("context_length")
    return model, _tokeniser(name, length), width


@cache
def _tokeniser(name: str, length: int | None) -> Any:
    """Reading its vocabulary takes longer than building a small model."""
    import open_clip

    return open_clip.get_tokenizer(name, context_length=length)


def cut_clip(model: Any, tokeniser: Any, width: int) -> Loaded:
    import open_clip
    from open_clip.transformer import VisionTransformer

    scale = float(model.logit_scale.detach().exp())
    visual = take(model, "visual")
    # As in the official code, the text tower learns only in its blocks.
    model.requires_grad_(False)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("transformer." in name)

    if isinstance(visual, VisionTransformer) and visual.pool_type == "tok" and visual.attn_pool is None:
        head = nn.Sequential(take(visual, "ln_post"), _projection(visual, "proj"))
        image = _cut_blocks(visual, visual.transformer.resblocks, nn.Module.__call__, head)
    else:
        image = _uncut(visual, nn.Module.__call__)
    if isinstance(model, open_clip.CLIP) and model.text_pool_type == "argmax":
        head = nn.Sequential(take(model, "ln_final"), _projection(model, "text_projection"))
        text = _cut_blocks(model, model.transformer.resblocks, _encode_text, head)
        text.pooled = lambda ids: ids.argmax(1)  # the end token has the highest id
    else:
        text = _uncut(model, _encode_text)
    return Loaded(image, text, tokeniser, width, scale)


def _encode_text(model: Any, ids: Tensor) -> Tensor:
    return model.encode_text(ids)


def _cut_blocks(model: nn.Module, blocks: Any, call: Callable[[Any, Tensor], Any], head: nn.Module) -> Parts:
    mlps = [nn.Sequential(block.mlp[0], nn.Sequential(*list(block.mlp)[1:-1]), block.mlp[-1]) for block in blocks]
    last = blocks[-1]
    norm, _, scale = (take(last, name) for name in ("ln_2", "mlp", "ls_2"))
    last.mlp.c_fc = SimpleNamespace(weight=torch.empty(0))  # open_clip reads its dtype here if there is one block
    return Parts(Trunk(model, last.ln_2, call), norm, mlps, scale, head, list(blocks)[:-1])


def _uncut(model: nn.Module, call: Callable[[Any, Tensor], Any]) -> Parts:
    return Parts(Trunk(model, None, call), nn.Identity(), [], nn.Identity(), nn.Identity(), [])


def _projection(owner: nn.Module, name: str) -> nn.Module:
    matrix = getattr(owner, name)
    setattr(owner, name, None)
    if not isinstance(matrix, Tensor):
        return matrix or nn.Identity()
    linear = nn.Linear(matrix.shape[0], matrix.shape[1], bias=False)
    linear.weight = nn.Parameter(matrix.detach().T.contiguous(), matrix.requires_grad)
    return linear


def _pair(backbone: Backbone) -> Loaded:
    assert backbone.image and backbone.text
    dino, bert = _pretrained(backbone.image, "dinov2"), _pretrained(backbone.text, "bert")
    tokeniser = loading.from_transformers("AutoTokenizer", backbone.text)

    width = backbone.width or 128
    for model in (dino, bert) if backbone.gradient_checkpointing else ():
        model.gradient_checkpointing_enable({"use_reentrant": False})

    def head(norm: nn.Module, model: Any) -> nn.Module:
        return nn.Sequential(norm, nn.Linear(model.config.hidden_size, width, bias=False))

    dino.embeddings.mask_token.requires_grad_(False)  # for masked pretraining only
    blocks = dino.encoder.layer
    mlps = [nn.Sequential(block.mlp.fc1, nn.GELU(), block.mlp.fc2) for block in blocks]
    norm, _, scale = (take(blocks[-1], name) for name in ("norm2", "mlp", "layer_scale2"))
    trunk = Trunk(dino, blocks[-1].norm2, nn.Module.__call__)
    image = Parts(trunk, norm, mlps, scale, head(take(dino, "layernorm"), dino), list(blocks)[:-1])

    # BERT normalises after the residual sum, so its norm belongs to the head.
    bert.pooler = None
    bert.embeddings.requires_grad_(False)
    blocks, padding = bert.encoder.layer, tokeniser.pad_token_id
    mlps = [nn.Sequential(block.intermediate.dense, nn.GELU(), block.output.dense) for block in blocks]
    take(blocks[-1], "intermediate"), take(blocks[-1].output, "dense")
    trunk = Trunk(bert, blocks[-1].intermediate, lambda model, ids: model(ids, attention_mask=ids != padding))
    text_head = head(take(blocks[-1].output, "LayerNorm"), bert)
    text = Parts(trunk, nn.Identity(), mlps, nn.Identity(), text_head, list(blocks)[:-1])

    def tokenise(texts: list[str]) -> Tensor:
        options = {"padding": "max_length", "truncation": True, "max_length": backbone.max_tokens}
        return tokeniser(texts, return_tensors="pt", **options)["input_ids"]

    return Loaded(image, text, tokenise, width, backbone.logit_scale)


def _pretrained(weights: Weights, kind: str) -> Any:
    model = loading.transformers_network(weights)
    config = model.config
    if config.model_type != kind or config.hidden_act != "gelu" or getattr(config, "use_swiglu_ffn", False):
        raise UserError(f"{weights.model} is a {config.model_type} model; this tower must be {kind} with GELU MLPs")
    return model
