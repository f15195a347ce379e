"""From a model's name to its library, and to the exact files that the name stands for."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Literal

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.models.settings import OPEN_CLIP, Pretrained
from fairtrial.models.weights import Weights
from fairtrial.storage.digests import digest


@dataclass(frozen=True)
class Origin:
    library: Literal["timm", "transformers", "open_clip"]
    architecture: str  # the library's name for it; "" if the files say
    weights: Weights | None  # at a fixed revision; None if there is nothing to load

    @property
    def revision(self) -> str | None:
        return self.weights.revision if self.weights else None


def origin(settings: Pretrained) -> Origin:
    if settings.local:
        settings.require("config.json")  # its checksum
        return _origin(settings)
    return _remembered(settings)


def revision(weights: Weights) -> str | None:
    """What the weights stand for now. Where the params name a commit, no library is asked."""
    if weights.local:
        weights.require("config.json")  # its checksum
        # A config beside a single file is no part of that checksum.
        beside = weights.file_if_there("open_clip_config.json")
        return digest(weights.revision, beside.read_text() if beside else None)
    return weights.revision if weights.pinned else _commit(weights)


@cache
def _commit(weights: Weights) -> str | None:
    if isinstance(weights, Pretrained):
        return origin(weights).revision
    return weights.resolved("config.json" if weights.file_if_there("config.json") else "open_clip_config.json").revision


def _origin(settings: Pretrained) -> Origin:
    name = settings.architecture or settings.model
    if name.startswith(OPEN_CLIP):
        name = name.removeprefix(OPEN_CLIP)
        repository = _open_clip_repository(name, needed=settings.pretrained and not settings.is_file)
        return Origin("open_clip", name, _weights(settings, repository, "open_clip_config.json"))
    if settings.is_file or not (settings.local or "/" in name):
        repository = _timm_repository(name, needed=settings.pretrained and not settings.is_file)
        return Origin("timm", name, _weights(settings, repository, "config.json"))
    weights = Weights(model=name, revision=settings.revision)
    if weights.file_if_there("config.json"):
        weights = weights.resolved()
        with weights.reading():
            config = json.loads(weights.file("config.json").read_bytes())
        if "architecture" in config:
            return Origin("timm", "", weights)
        if "model_type" in config:
            return Origin("transformers", config["model_type"], weights)
    if weights.file_if_there("open_clip_config.json"):
        return Origin("open_clip", "", weights.resolved("open_clip_config.json"))
    raise UserError(
        f"{name} has no config.json of timm or transformers, and no open_clip_config.json. "
        "Name its file of weights as the `model`, with its `architecture`"
    )


_remembered = cache(_origin)  # so that all runs of a stage take `main` to mean one commit


def _weights(settings: Pretrained, repository: str, config: str) -> Weights | None:
    if not settings.pretrained:
        return None
    return settings if settings.is_file else Weights(model=repository, revision=settings.revision).resolved(config)


def _timm_repository(name: str, *, needed: bool) -> str:
    import timm

    if not timm.is_model(name):
        raise UserError(
            f"timm has no model '{name}' ({suggest(name, timm.list_models(), listing=False)}). "
            "A Hugging Face model is written OWNER/NAME"
        )
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        tagged = timm.list_pretrained(name.partition(".")[0] + ".*")
        raise UserError(f"timm has no weights '{name}' ({suggest(name, tagged)})") from None
    if needed and not (config and config.hf_hub_id):
        raise UserError(f"timm has no pretrained weights for {name}: set `pretrained: false`")
    return str(config.hf_hub_id) if config else ""


def _open_clip_repository(name: str, *, needed: bool) -> str:
    import open_clip

    architecture, _, tag = name.partition(":")
    if open_clip.get_model_config(architecture) is None:
        raise UserError(f"open_clip has no model '{architecture}' ({suggest(architecture, open_clip.list_models())})")
    repository = open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", "")
    if not repository and (needed or tag):
        tags = open_clip.list_pretrained_tags_by_model(architecture)
        raise UserError(f"write {OPEN_CLIP}{architecture}:TAG, with the tag of its weights ({suggest(tag, tags)})")
    return "/".join(repository.split("/")[:2])


def own_size(settings: Pretrained) -> int | None:
    """The side in pixels of the images that the model was made for. None if its files do not say."""
    from fairtrial.models.libraries import library_of

    return library_of(settings).own_size()
