"""Evidence on what the expert layers do, measured on validation cases."""

import math
from collections import defaultdict
from itertools import chain

import numpy as np
import torch

from fairtrial.models.heads import probe
from fairtrial.studies.fairmoe.experts import Routing
from fairtrial.studies.fairmoe.losses import gate_variances, variance_gap
from fairtrial.studies.fairmoe.model import Clip
from fairtrial.studies.fairmoe.settings import LEAST_GRADIENT, LEAST_REACH, Variance
from fairtrial.training import criteria
from fairtrial.training.data import UNKNOWN, Data, Groups
from fairtrial.training.log import Log
from fairtrial.training.loop import batches

PROBE_FOLDS = 2


def log_gradient_shares(log: Log) -> list[str]:
    """Each term's share of the summed gradient norms, at the start of each epoch. Returns those that never acted."""
    history = log.tables()["history"]
    norms = history[history["name"].str.startswith("gradient_")]
    if norms.empty:
        return []
    terms = norms["name"].str.removeprefix("gradient_").str.replace(r"^variance_.*", "variance", regex=True)
    sizes = norms.assign(term=terms).pivot_table("value", "epoch", "term", "sum")  # (epochs, terms)
    shares = sizes.div(sizes.sum(axis=1), axis=0)
    for term, share in shares.mean().items():
        log.mechanism(str(term), gradient_share=share)
    return [term for term in ("sinkhorn", "variance") if term in shares and shares[term].max() < LEAST_GRADIENT]


@torch.no_grad()
def log_reach(log: Log, model: Clip, data: Data) -> list[str]:
    """How often the token that is read reaches an expert, among the validation images and the class prompts.

    Scores rest on those alone. Returns the layers that are all but switched off.
    """
    reached: dict[str, list[bool]] = defaultdict(list)
    if model.settings.experts.dense or not model.settings.experts.layers:
        return []
    parts = batches(data.val, model.settings.train.batch_size) if len(data.val) else []
    for encoded in chain(map(model.eval().images, parts), [model.texts(model.prompts)]):
        for layer, routing in encoded.routings.items():
            if layer.startswith("embedding"):
                cases = torch.arange(len(encoded.pooled), device=encoded.pooled.device)
                reached[layer] += routing.kept[cases, encoded.pooled].any(1).tolist()
    for layer, each in reached.items():
        log.mechanism(layer, pooled_token_reach=float(np.mean(each)))
    return [layer for layer, each in reached.items() if np.mean(each) < LEAST_REACH]


def log_epoch(log: Log, model: Clip, data: Data, groups: Groups, epoch: int, scores: np.ndarray) -> None:
    """The outcome gaps beside the gate-variance gaps that are meant to close them."""
    codes = groups.codes[data.val]
    gaps = criteria.gaps(data.labels[data.val], scores.argmax(1), codes, len(data.classes))
    log.history("train", epoch, val_dpd=gaps["dpd"], val_eod=gaps["eod"])
    members = [inside for code in range(len(groups.names)) if (inside := torch.from_numpy(codes == code)).sum() > 1]
    layers = [routing.weights for routing, _ in _routings(model, data).values()] if members else []
    if layers:
        each = [
            variance_gap(gate_variances(w), [gate_variances(w[own]) for own in members], Variance()) for w in layers
        ]
        log.history("train", epoch, val_variance_gap=float(sum(each)))


def log_routing(log: Log, model: Clip, data: Data, groups: Groups) -> None:
    codes = groups.codes[data.val]
    members = {name: codes == code for code, name in enumerate(groups.names) if (codes == code).any()}
    for layer, (routing, pooled) in _routings(model, data).items():
        weights, chosen, kept = (tensor.numpy() for tensor in (routing.weights, routing.chosen, routing.kept))
        dropped = kept.sum(2) == 0  # (cases, tokens): no expert had room
        crowded = kept.sum(2) < chosen.sum(2)  # at least one had none
        read = np.arange(len(codes)), pooled
        for name, inside in (members or {"all": np.ones(len(codes), bool)}).items():
            log.mechanism(layer, name, expert_load=weights[inside].sum((0, 1)) / weights[inside].sum())
            if layer.startswith("embedding"):
                log.mechanism(layer, name, tokens_dropped=dropped[inside].mean())
                log.mechanism(layer, name, pooled_token_dropped=dropped[read][inside].mean())
                log.mechanism(layer, name, pooled_token_crowded=crowded[read][inside].mean())
            if layer == "embedding_image":
                side = math.isqrt(dropped.shape[1] - 1)
                log.mechanism(layer, name, dropped_patches=dropped[inside, -side * side :].mean(0).reshape(side, side))
        if layer == "embedding_image" and len(members) > 1:
            log.mechanism(layer, group_from_dropped_auc=_group_auc(dropped.astype(float), data, groups))


def _group_auc(patterns: np.ndarray, data: Data, groups: Groups) -> float:
    """How well the pattern of dropped tokens tells the group, cross-validated by subject. Chance is 0.5."""
    codes = groups.codes[data.val]
    fold = data.cases["subject"].iloc[data.val].factorize()[0] % PROBE_FOLDS
    areas = []
    for index in range(PROBE_FOLDS):
        fitted, held = (fold != index) & (codes != UNKNOWN), (fold == index) & (codes != UNKNOWN)
        if fitted.any() and held.any():
            areas.append(
                criteria.auc(codes[held], probe(patterns[fitted], codes[fitted], patterns[held], len(groups.names)))
            )
    return float(np.mean(areas)) if areas else math.nan


def _routings(model: Clip, data: Data) -> dict[str, tuple[Routing, np.ndarray]]:
    """Each layer's routing of all validation cases, with their pooled positions."""
    if model.settings.experts.dense or not model.settings.experts.layers:
        return {}
    parts = defaultdict(list)
    for encoded in model.eval().encodings(batches(data.val, model.settings.train.batch_size)):
        for layer, routing in encoded.routings.items():
            pooled = encoded.pooled if layer.startswith("embedding") else torch.zeros_like(encoded.pooled)
            parts[layer].append([tensor.cpu() for tensor in (routing.weights, routing.chosen, routing.kept, pooled)])
    joined = {layer: [torch.cat(column) for column in zip(*own, strict=True)] for layer, own in parts.items()}
    return {layer: (Routing(*columns[:3]), columns[3].numpy()) for layer, columns in joined.items()}
