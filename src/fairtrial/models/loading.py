"""The one reader of pretrained weights. `libraries` builds image encoders with it."""

import argparse
import logging
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models import checkpoints
from fairtrial.models.checkpoints import State
from fairtrial.models.weights import SUFFIXES, Weights

FILES = ("model.safetensors", "pytorch_model.bin")


def from_transformers(kind: str, weights: Weights, **options: Any) -> Any:
    """What one of transformers' classes, such as AutoTokenizer, finds with the weights. None of their code is run."""
    import transformers

    transformers.utils.logging.disable_progress_bar()
    with weights.loading(), _quiet():
        return getattr(transformers, kind).from_pretrained(
            weights.model, revision=weights.revision, trust_remote_code=False, **options
        )


def transformers_network(
    weights: Weights, *, pretrained: bool = True, prefix: str | None = None, **options: Any
) -> Any:
    """The network without its head, in float32."""
    from huggingface_hub.errors import StrictDataclassError
    from transformers import AutoModel

    config = from_transformers("AutoConfig", weights)
    try:
        config.update(options)
    except StrictDataclassError as error:
        raise UserError(f"{weights.model} cannot take these `options`: {' '.join(str(error).split())}") from None
    if not pretrained:
        return AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
    how = {"config": config, "dtype": torch.float32, "output_loading_info": True}
    network, report = from_transformers("AutoModel", weights, **how)
    if prefix is not None or _lacking(report):
        stored = read_state(weights)
        state = checkpoints.without_prefix(stored, network.state_dict(), weights, prefix)
        with _quiet():
            network, report = type(network).from_pretrained(None, state_dict=state, **how)
    if lacking := _lacking(report):
        raise UserError(f"{weights.model} has no weights for {lacking[0]}")
    if report["missing_keys"]:
        network.pooler = None  # a classifier's checkpoint has none, and a new one would be random
    return network


def _lacking(report: dict[str, Any]) -> list[str]:
    return sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))


def open_clip_network(
    architecture: str, weights: Weights | str | None, size: int, *, quick_gelu: bool, **options: Any
) -> Any:
    """Both towers. `weights` may be one of open_clip's tags, and `options` change the architecture."""
    import open_clip

    source = str(weights.file("open_clip_model.safetensors")) if isinstance(weights, Weights) else weights
    try:
        with _quiet():
            return open_clip.create_model(
                architecture,
                source,
                force_quick_gelu=quick_gelu,
                force_image_size=size,
                pretrained_text=False,
                **options,
            )
    except (RuntimeError, OSError) as error:
        raise UserError(
            f"cannot load {architecture} with the weights {source}: {error}\nCheck the network, or name a local file."
        ) from None


def read_state(weights: Weights, names: tuple[str, ...] = FILES) -> State:
    """The tensors of a single file, or else of the first of `names` that the model has."""
    if weights.is_file:
        return _read(weights.file(""))
    for name in names:
        if file := weights.file_if_there(name):
            return _read(file)
    for suffix in SUFFIXES if weights.local else ():
        if files := sorted(Path(weights.model).glob(f"[!.]*{suffix}")):
            if len(files) > 1 and not Path(weights.model, "model.safetensors.index.json").exists():
                raise UserError(f"{weights.model} has several files of weights: call the right one {names[0]}")
            return {name: tensor for file in files for name, tensor in _read(file).items()}
    raise UserError(f"{weights.model} has no file of weights, such as {names[0]}")


def _read(file: Path) -> State:
    try:
        if _is_safetensors(file):
            return load_file(file)
        # Only tensors and plain values are unpickled, so the file runs no code. Training scripts add their arguments.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return dict(_flattened(torch.load(file, map_location="cpu", weights_only=True)))
    except pickle.UnpicklingError:
        raise UserError(
            f"{file.name} is damaged, or holds Python objects, and loading those could run code. "
            "If you trust it, load it yourself and save its tensors with `safetensors.torch.save_file`"
        ) from None
    except (SafetensorError, RuntimeError, EOFError) as error:
        raise UserError(f"{file.name} is no readable file of weights: {error}") from None


def _is_safetensors(file: Path) -> bool:
    """By its content, as a link may lead to a file without a suffix."""
    with file.open("rb") as stream:
        return stream.read(9)[8:] == b"{"


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    """Lightning's `{"state_dict": {"net.w": ...}}` becomes `state_dict.net.w`."""
    if isinstance(value, Tensor):
        yield name.removesuffix("."), value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(inner, f"{name}{key}.")


def fill(network: nn.Module, weights: Weights, head: str, rename: Callable[[State], State] = dict) -> None:
    """Load weights into a network that a study has built. Each must fit, and only the layer `head` stays new."""
    state = load_file(weights.file("model.safetensors"))
    try:
        _fill(network, rename(state), head)
    except (RuntimeError, KeyError) as error:
        raise UserError(f"{weights.model} does not fit this network: {' '.join(str(error).split())[:400]}") from None


def fill_from_torchvision(network: nn.Module, name: str, head: str) -> None:
    from torchvision.models import get_model_weights

    weights = get_model_weights(name)["IMAGENET1K_V1"]
    try:
        _fill(network, weights.get_state_dict(check_hash=True), head)
    except OSError as error:
        raise UserError(f"cannot download {weights.url}: {error}. Put it in TORCH_HOME/hub/checkpoints.") from None


def _fill(network: nn.Module, state: State, head: str) -> None:
    pretrained = {name: tensor for name, tensor in state.items() if not name.startswith(f"{head}.")}
    network.load_state_dict(pretrained | network.get_submodule(head).state_dict(prefix=f"{head}."))


@contextmanager
def _quiet() -> Iterator[None]:
    """The libraries warn of the unused classifier and of random weights, both of which are meant."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
