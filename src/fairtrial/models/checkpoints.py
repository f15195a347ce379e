"""Find a network among a checkpoint's weights, and see that it takes all of them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from fairtrial.config.errors import UserError
from fairtrial.models.weights import Weights

State = dict[str, Tensor]
# What a checkpoint may hold besides its encoder: heads, and the parts of a pretraining task.
SPARE = re.compile(r"head|^fc\b|^fc\d|classifier|decoder|mask_token|projector|predictor|loss|criterion|^optimizer")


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
