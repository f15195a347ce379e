"""Read a file of weights, whatever saved it, and see that a network takes all of them."""

import argparse
import pickle
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from fairtrial.config.errors import UserError
from fairtrial.models.weights import SUFFIXES, Weights

State = dict[str, Tensor]
FILES = ("model.safetensors", "pytorch_model.bin")
# What a checkpoint may hold besides its encoder: heads, and the parts of a pretraining task.
SPARE = re.compile(r"head|^fc\b|^fc\d|classifier|decoder|mask_token|projector|predictor|loss|criterion|^optimizer")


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


def without_prefix(state: State, wanted: Collection[str], weights: Weights, prefix: str | None) -> State:
    """The part of a checkpoint that is the network whose weights have the `wanted` names."""
    if prefix == "":
        return state
    chosen = prefix.removesuffix(".") + "." if prefix else ""
    if not (part := _below(state, chosen)):
        raise UserError(f"{weights.model} has no weights" + f" under the `prefix` '{prefix}'" * bool(prefix))
    best, *others = _prefixes(part, set(wanted))
    first = _below(part, best)
    for other in others:
        second = _below(part, other)
        if not all(torch.equal(first[name], second[name]) for name in first.keys() & second.keys() & set(wanted)):
            raise UserError(
                f"{weights.model} holds several such networks, under '{chosen}{best}' and '{chosen}{other}': "
                "choose one as `prefix`"
            )
    return first


def _below(state: State, prefix: str) -> State:
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def _prefixes(state: State, wanted: set[str]) -> list[str]:
    """Those under which the wanted names are found, the best first."""
    matches: Counter[str] = Counter()
    for name in state:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", name))]
        matches.update(name[:start] for start in starts if name[start:] in wanted)
    # Copies may differ by a head. Without any match, the library may still know the layout.
    return [prefix for prefix, count in matches.most_common() if count >= 0.8 * max(matches.values())] or [""]


@dataclass
class Misfits:
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)

    def refuse(self, weights: Weights, spare: Collection[str] = ()) -> None:
        """A weight without a place, such as a layer's scale, means that another network was built than was trained."""
        if missing := [name for name in self.missing if not name.endswith("num_batches_tracked")]:
            raise UserError(f"{weights.model} has no weights for {missing[0]}")
        if extra := [name for name in self.unexpected if name not in spare and not SPARE.search(name.split(".")[0])]:
            raise UserError(
                f"{weights.model} holds {extra[0]}, for which the network has no place. "
                "If its authors build it with arguments, such as `init_values`, give those as `options`"
            )


@contextmanager
def noting_misfits() -> Iterator[Misfits]:
    """The names that do not fit when a network is built and filled in here. timm only logs them."""
    misfits = Misfits()

    def note(_: nn.Module, found: Any) -> None:
        misfits.missing += found.missing_keys
        misfits.unexpected += found.unexpected_keys
        found.missing_keys.clear()
        found.unexpected_keys.clear()

    with ExitStack() as hooks:

        def watch(parent: nn.Module, *_: Any) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(note))

        hooks.enter_context(register_module_module_registration_hook(watch))
        yield misfits
