"""The pruning baselines, which both need group labels: SCP-FairPrune and FairPrune."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairtrial.config.errors import UserError
from fairtrial.studies.skewprune import scoring
from fairtrial.studies.skewprune.base import Base, restore
from fairtrial.studies.skewprune.networks import Network
from fairtrial.training import criteria
from fairtrial.training.log import Log
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result


def scp(base: Base) -> Result:
    """Rounds of pruning the last convolution's most group-separating channels, which share the fine-tuning's epochs.

    The first round always counts. A later one is undone, and ends the pruning, if on validation cases macro-F1 has
    fallen beyond the tolerance or the gap has not shrunk. The model then gets the epochs that are left.
    """
    settings, network, log = base.settings.scp, base.network(), Log()
    layer, epochs = network.of_kind("channels")[-1], base.settings.scp_epochs()
    floor, units = _validation(base, base.result)[0] - settings.tolerance, layer.units
    best, best_gap, rounds = base.result, np.inf, 0
    while rounds < len(epochs) and layer.units > 1:
        values = scoring.separation(network, [layer], base.grouped_images(network))[layer.name]
        present, stay = (
            network.indices(layer.name),
            scoring.without_lowest(values, min(settings.channels, layer.units - 1)),
        )
        network.prune({layer.name: [present[position] for position in stay]})
        base.tune(network, log, f"tune {rounds + 1}" if rounds else "tune", epochs[rounds])
        result = base.finish(network, log)
        f1, gap = _validation(base, result)
        if rounds and not (f1 >= floor and gap < best_gap):
            break
        best, best_gap, rounds = result, gap, rounds + 1
        best.about = {"kept": dict(network.kept)}
    if left := sum(epochs[rounds:]):
        network = restore(base.job, best.weights, best.about["kept"])
        base.tune(network, log, "tune last", left)
        best = base.finish(network, log)
    log.mechanism(layer.name, units=units, pruned=units - len(best.about["kept"][layer.name]), rounds=rounds)
    return best


def _validation(base: Base, result: Result) -> tuple[float, float]:
    data = base.job.data
    labels, predicted = data.labels[data.val], result.scores[: len(data.val)].argmax(1)
    gaps = criteria.gaps(labels, predicted, base.job.groups.codes[data.val], len(data.classes))
    return criteria.macro_f1(labels, predicted), gaps["eod"]


def fairprune(base: Base) -> Result:
    """Zero the weights that matter least to the unprivileged groups and most to the privileged one.

    They stay zero while the others are fine-tuned.
    """
    job, settings, network, log = base.job, base.settings.fairprune, base.network(), Log()
    data, codes = job.data, job.groups.codes
    val, predicted = data.val, base.result.scores[: len(data.val)].argmax(1)
    members = [codes[val] == code for code in range(len(job.groups.names))]
    privileged = criteria.best(
        [criteria.macro_f1(data.labels[val][own], predicted[own]) for own in members], "macro_f1"
    )
    known = job.rng("fairprune").permutation(data.train[codes[data.train] >= 0])
    sides = known[codes[known] != privileged], known[codes[known] == privileged]
    if not all(map(len, sides)):
        raise UserError(f"FairPrune needs training cases from two groups of {job.settings.attribute}")

    weights = [parameter for name, parameter in network.named_parameters() if not name.endswith("bias")]
    unfavoured, favoured = (_curvature(base, network, weights, rows[: settings.cases]) for rows in sides)
    with torch.no_grad():
        values = saliency(_flat(weights), unfavoured, favoured, settings.beta)
        stay = torch.ones_like(values, dtype=torch.bool)
        stay[values.argsort(stable=True)[: int(settings.ratio * len(values))]] = False
        for weight, mask in zip(weights, stay.split([weight.numel() for weight in weights]), strict=True):
            mask = mask.view(weight.shape)
            if not mask.any():  # no layer is emptied
                mask = weight.abs() == weight.abs().max()
            weight.mul_(mask)
            weight.register_hook(mask.mul)  # with no gradient, no optimiser moves a zero
    log.mechanism(group=job.groups.names[privileged], privileged=1)
    log.mechanism(weights_zeroed=float((~stay).sum()))
    base.tune(network, log, "tune")
    return base.finish(network, log)


def saliency(weights: Tensor, unprivileged: Tensor, privileged: Tensor, beta: float) -> Tensor:
    return 0.5 * weights**2 * (unprivileged - beta * privileged)


def _curvature(base: Base, network: Network, weights: list[torch.nn.Parameter], rows: np.ndarray) -> Tensor:
    """The loss Hessian's diagonal, approximated by the mean squared gradient of single images."""
    pixels, totals = base.pixels(network.eval()), [torch.zeros_like(weight) for weight in weights]
    for row in rows[:, None]:
        loss = F.cross_entropy(network(pixels(row)), to_device(base.job.data.labels[row]))
        for total, gradient in zip(totals, torch.autograd.grad(loss, weights), strict=True):
            total.addcmul_(gradient, gradient)
    return _flat(totals) / len(rows)


def _flat(tensors: list) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors])
