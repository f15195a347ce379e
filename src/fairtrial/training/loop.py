"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from fairtrial.devices import device
from fairtrial.errors import UserError
from fairtrial.fingerprints import derive_seed
from fairtrial.training import criteria
from fairtrial.training.data import Data, Groups
from fairtrial.training.log import Log
from fairtrial.training.pixels import to_device
from fairtrial.training.settings import Optimiser, Schedule

# (rows, a generator for augmentation) -> logits. The generator is None outside training.
Forward = Callable[[np.ndarray, np.random.Generator | None], Tensor]
# (rows, that generator) -> named terms, which are summed. A term with one value per case is open to GroupDRO.
Losses = Callable[[np.ndarray, np.random.Generator], dict[str, Tensor]]


@dataclass
class Task:
    """A model and what it learns from."""

    model: nn.Module
    forward: Forward
    data: Data
    groups: Groups
    rows: np.ndarray  # trained on
    held_out: np.ndarray  # scored after each epoch; may be empty
    losses: Losses | None = None  # by default, cross-entropy of `forward`
    after_epoch: Callable[[int, np.ndarray], None] | None = None  # (epoch, held-out scores)
    gradient_norms: bool = False  # log each term's, on the first batch of each epoch

    def terms(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        if self.losses:
            return self.losses(rows, rng)
        labels = to_device(self.data.labels[rows])
        return {"loss": F.cross_entropy(self.forward(rows, rng).float(), labels, reduction="none")}

    @torch.no_grad()
    def predict(self, rows: np.ndarray, batch: int) -> np.ndarray:
        """Class probabilities, (rows, classes). The softmax is in float64, where confident scores do not tie."""
        self.model.eval()
        logits = torch.cat([self.forward(part, None) for part in batches(rows, batch)]).cpu()
        if not logits.isfinite().all():
            raise UserError("the model's outputs are not finite: lower the learning rate")
        return logits.double().softmax(1).numpy()


def fit(task: Task, schedule: Schedule, seed: int, log: Log, part: str) -> None:
    """Train `task.model` in place. `seed` alone fixes batch order and augmentation, whatever the model."""
    order, augmentation = (np.random.default_rng(derive_seed(seed, use)) for use in ("order", "augmentation"))
    torch.manual_seed(derive_seed(seed, "dropout"))
    trained = [parameter for parameter in task.model.parameters() if parameter.requires_grad]
    total = schedule.epochs * len(batches(task.rows, schedule.batch))
    if not total:
        return
    optimiser, scheduler = make_optimiser(trained, schedule, total)
    reduce = GroupDro(task.groups, schedule.group_dro) if schedule.group_dro else lambda losses, rows: losses.mean()
    chances = sampling_chances(task, schedule)
    values: list[float] = []
    chosen: dict[str, Tensor] = {}

    started = time.perf_counter()
    with tqdm(desc=part, total=total, unit="step", leave=False, disable=None) as bar:
        for epoch in range(1, schedule.epochs + 1):
            task.model.train()
            drawn = (
                order.permutation(task.rows) if chances is None else order.choice(task.rows, len(chances), p=chances)
            )
            steps: list[Tensor] = []
            for rows in batches(drawn, schedule.batch):
                terms = {
                    name: reduce(term, rows) if term.ndim else term
                    for name, term in task.terms(rows, augmentation).items()
                }
                if task.gradient_norms and not steps:
                    log.history(part, epoch, **{f"gradient_{n}": _gradient_norm(t, trained) for n, t in terms.items()})
                stacked = torch.stack(list(terms.values()))
                optimiser.zero_grad()
                stacked.sum().backward()
                optimiser.step()
                scheduler.step()
                steps.append(stacked.detach())  # read once an epoch, so that no step waits for the device
                bar.update()
            log.history(part, epoch, **finite_means(steps, list(terms), f"{part}, epoch {epoch}"))

            if len(task.held_out):
                scores = task.predict(task.held_out, schedule.batch)
                held = task.data.labels[task.held_out], scores, task.groups.codes[task.held_out]
                log.history(part, epoch, val_auc=criteria.criterion("auc", *held))
                log.history(part, epoch, val_accuracy=criteria.criterion("accuracy", *held))
                if task.after_epoch:
                    task.after_epoch(epoch, scores)
                if schedule.select != "last":
                    values.append(criteria.criterion(schedule.select, *held))
                    if criteria.best(values, schedule.select) == epoch - 1:
                        chosen = {name: tensor.clone() for name, tensor in trained_state(task.model).items()}
                        kept_epoch = epoch
    if chosen:
        task.model.load_state_dict(chosen, strict=False)
        log.mechanism(part, chosen_epoch=kept_epoch)
    log.cost(part, seconds=time.perf_counter() - started)


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Consecutive batches. A last single case joins the batch before it, as batch norm needs two."""
    return np.split(rows, range(size, len(rows) - 1, size))


def make_optimiser(parameters: Iterable[Tensor], settings: Optimiser, steps: int) -> tuple[torch.optim.Optimizer, Any]:
    """The optimiser, and a scheduler to step after each of its `steps`."""
    shared: dict[str, Any] = {"lr": settings.rate, "weight_decay": settings.weight_decay}
    shared["fused"] = device().type in ("cpu", "cuda")
    optimiser: torch.optim.Optimizer
    if settings.optimiser == "sgd":
        optimiser = torch.optim.SGD(parameters, momentum=settings.momentum, nesterov=settings.nesterov, **shared)
    else:
        kind = torch.optim.AdamW if settings.optimiser == "adamw" else torch.optim.Adam
        optimiser = kind(parameters, betas=settings.betas, eps=settings.eps, **shared)
    factors: dict[str, Callable[[int], float]] = {
        "constant": lambda step: 1.0,
        "cosine": lambda step: (1 + math.cos(math.pi * step / steps)) / 2,
        "steps": lambda step: 0.1 ** sum(step >= share * steps for share in settings.steps),
    }
    return optimiser, torch.optim.lr_scheduler.LambdaLR(optimiser, factors[settings.decay])


def finite_means(steps: list[Tensor], names: list[str], where: str) -> dict[str, float]:
    """Each term's mean over the steps. The first term to be non-finite is the cause: the others follow it."""
    values = torch.stack(steps).cpu().double()  # (steps, terms)
    if len(bad := (~values.isfinite()).nonzero()):
        step, term = bad[0].tolist()
        raise UserError(
            f"the loss term '{names[term]}' is {values[step, term]} at step {step + 1} ({where}): "
            "lower its weight or the learning rate"
        )
    return dict(zip(names, values.mean(0).tolist(), strict=True))


def trained_state(model: nn.Module) -> dict[str, Tensor]:
    """The model's state without its frozen parameters, which its settings restore."""
    frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
    return {name: tensor for name, tensor in model.state_dict().items() if name not in frozen}


def sampling_chances(task: Task, schedule: Schedule) -> np.ndarray | None:
    """Each training row's chance, such that all cells are drawn equally often. Unknown counts as a group."""
    if schedule.balance == "none":
        return None
    columns = {"class": task.data.labels, "group": task.groups.codes}
    cells = np.stack([columns[name][task.rows] for name in schedule.balance.split("_")], 1)
    _, cell, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    return 1 / (counts[cell.ravel()] * len(counts))


class GroupDro:
    """Sagawa et al. 2020: q_g <- q_g exp(step * loss_g), normalised; the loss is sum_g q_g loss_g."""

    def __init__(self, groups: Groups, step: float) -> None:
        _, self.codes = np.unique(groups.codes, return_inverse=True)
        # Unknown is no group: its cases count at their share of the batch, and the groups divide the rest.
        self.known = to_device(np.unique(groups.codes) >= 0)
        self.log_weights = torch.zeros(len(self.known), device=device()).masked_fill(~self.known, -math.inf)
        self.step = step

    def __call__(self, losses: Tensor, rows: np.ndarray) -> Tensor:
        member = F.one_hot(to_device(self.codes[rows]), len(self.known)).to(losses.dtype)  # (batch, groups)
        means = losses @ member / member.sum(0).clamp(min=1)  # 0 for a group that is not in the batch
        self.log_weights = (self.log_weights + self.step * means.detach()).log_softmax(0)
        unknown = member.mean(0) * ~self.known
        return (means * (self.log_weights.exp() * (1 - unknown.sum()) + unknown)).sum()


def _gradient_norm(term: Tensor, parameters: list[nn.Parameter]) -> float:
    if not term.requires_grad:
        return 0.0
    gradients = torch.autograd.grad(term, parameters, retain_graph=True, allow_unused=True)
    return math.sqrt(sum(float(gradient.double().square().sum()) for gradient in gradients if gradient is not None))
