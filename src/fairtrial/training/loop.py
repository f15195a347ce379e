"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.config.console import inner_bar
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import derive_seed
from fairtrial.training import criteria, devices, resume
from fairtrial.training.convolutions import guard_convolutions
from fairtrial.training.data import UNKNOWN, Data, Groups
from fairtrial.training.determinism import repeatable_gradients
from fairtrial.training.devices import device
from fairtrial.training.group_dro import worst_group_loss
from fairtrial.training.log import Log
from fairtrial.training.method import equal_shares
from fairtrial.training.pixels import Pixels, to_device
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
    pixels: Pixels | None = None  # where `forward` gets its images, if it reads any
    blocks: list[nn.Module] | None = None  # what is worth compiling; by default the whole model
    before_epoch: Callable[[int], None] | None = None
    after_epoch: Callable[[int, np.ndarray], None] | None = None  # (epoch, held-out scores)
    gradient_norms: bool = False  # log each term's, on the first batch of each epoch
    carried: list[Tensor] = field(default_factory=list)  # what the hooks collect; saved with each epoch
    parameter_groups: list[dict[str, Any]] = field(default_factory=list)  # of those that the optimiser treats apart

    def behaviour(self) -> list[Any]:
        """Equal for two tasks that run the same functions and layers, with the same hooks and trained parameters."""
        layers = [
            (layer, layer.forward, len(layer._forward_pre_hooks), len(layer._forward_hooks))
            for layer in self.model.modules()
        ]
        trained = [id(parameter) for parameter in self.model.parameters() if parameter.requires_grad]
        return [self.forward, self.losses, self.before_epoch, self.after_epoch, layers, trained]

    def terms(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        if self.losses:
            return self.losses(rows, rng)
        labels = to_device(self.data.labels[rows])
        return {"loss": self.data.target.loss(self.forward(rows, rng).float(), labels)}

    @torch.no_grad()
    def predict(self, rows: np.ndarray, batch: int) -> np.ndarray:
        """Probabilities, (rows, classes or findings). They are in float64, where confident scores do not tie."""
        self.model.eval()
        logits = torch.cat([self.forward(part, None) for part in batches(rows, batch)]).cpu()
        if not logits.isfinite().all():
            raise UserError("the model's outputs are not finite: lower the learning rate")
        return self.data.target.probabilities(logits.double()).numpy()


class Learner:
    """The optimiser's side of training. A step reads nothing back from the device."""

    def __init__(self, task: Task, schedule: Schedule) -> None:
        self.task, self.schedule = task, schedule
        guard_convolutions(task.model)
        self.trained = [parameter for parameter in task.model.parameters() if parameter.requires_grad]
        self.steps = len(batches(task.rows, schedule.batch_size))  # in an epoch
        apart = {id(parameter) for group in task.parameter_groups for parameter in group["params"]}
        groups = [{"params": [one for one in self.trained if id(one) not in apart]}, *map(dict, task.parameter_groups)]
        self.optimiser, self.scheduler = make_optimiser(groups, schedule, schedule.epochs * self.steps)
        self.dro = GroupWeights(task, schedule) if schedule.group_dro else None

    def terms(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        with devices.precision(self.schedule.precision), repeatable_gradients():
            terms = self.task.terms(rows, rng)
        return {
            name: self.dro(term.float(), rows) if self.dro and term.ndim else term.float().mean()
            for name, term in terms.items()
        }

    def learn(self, terms: dict[str, Tensor]) -> Tensor:
        stacked = torch.stack(list(terms.values()))
        self.optimiser.zero_grad()
        stacked.sum().backward()
        self.optimiser.step()
        self.scheduler.step()
        return stacked.detach()


def fit(task: Task, schedule: Schedule, seed: int, log: Log, part: str) -> None:
    """Train `task.model` in place. `seed` alone fixes batch order and augmentation, whatever the model."""
    if not schedule.epochs:
        return
    learner, chances = Learner(task, schedule), sampling_chances(task, schedule)
    progress: dict[str, Any] = {"seconds": 0.0, "values": [], "chosen": None, "chosen_epoch": 0}
    state = {"optimiser": learner.optimiser, "scheduler": learner.scheduler, "progress": progress}
    state |= {"log": log.rows, "carried": task.carried, "dro": learner.dro or []}

    bar = inner_bar(part, schedule.epochs * learner.steps, "step")
    with bar, devices.compiled([task.model] if task.blocks is None else task.blocks):
        for epoch in resume.epochs(part, schedule.epochs, task.model, state):
            started, bar.n = time.perf_counter(), (epoch - 1) * learner.steps
            order, augmentation = (np.random.default_rng(derive_seed(seed, use, epoch)) for use in ("order", "images"))
            torch.manual_seed(derive_seed(seed, "dropout", epoch))
            if task.before_epoch:
                task.before_epoch(epoch)
            task.model.train()
            drawn = (
                order.permutation(task.rows) if chances is None else order.choice(task.rows, len(chances), p=chances)
            )
            parts, steps = batches(drawn, schedule.batch_size), []
            for index, rows in enumerate(parts):
                if task.pixels and index + 1 < len(parts) and device().type != "cpu":
                    task.pixels.prefetch(parts[index + 1])
                terms = learner.terms(rows, augmentation)
                if task.gradient_norms and not index:
                    norms = {f"gradient_{name}": _gradient_norm(term, learner.trained) for name, term in terms.items()}
                    log.history(part, epoch, **norms)
                steps.append(learner.learn(terms))  # read once an epoch, so that no step waits for the device
                bar.update()
            log.history(part, epoch, **finite_means(steps, list(terms), f"{part}, epoch {epoch}"))

            if len(task.held_out):
                progress["values"].append(_validate(task, schedule, log, part, epoch))
                if schedule.select != "last" and criteria.best(progress["values"], schedule.select) == epoch - 1:
                    chosen = {name: tensor.clone() for name, tensor in trained_state(task.model).items()}
                    progress |= {"chosen": chosen, "chosen_epoch": epoch}
            progress["seconds"] += time.perf_counter() - started
    if progress["chosen"]:
        task.model.load_state_dict(progress["chosen"], strict=False)
        log.mechanism(part, chosen_epoch=progress["chosen_epoch"])
    log.cost(part, seconds=progress["seconds"])


def _validate(task: Task, schedule: Schedule, log: Log, part: str, epoch: int) -> float:
    """Log the held-out scores, and return the one by which an epoch is chosen."""
    scores = task.predict(task.held_out, schedule.batch_size)
    held = task.data.labels[task.held_out], scores, task.groups.codes[task.held_out]
    target = task.data.target
    log.history(part, epoch, **{f"val_{name}": criteria.of_target(target, name, *held) for name in ("auc", "accuracy")})
    if task.after_epoch:
        task.after_epoch(epoch, scores)
    return math.nan if schedule.select == "last" else criteria.of_target(target, schedule.select, *held)


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Consecutive batches. A last single case joins the batch before it, as batch norm needs two."""
    return np.split(rows, range(size, len(rows) - 1, size))


def make_optimiser(parameters: Iterable[Any], settings: Optimiser, steps: int) -> tuple[torch.optim.Optimizer, Any]:
    """The optimiser, and a scheduler to step after each of its `steps`."""
    shared: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay}
    shared["fused"] = device().type in ("cpu", "cuda")
    optimiser: torch.optim.Optimizer
    if settings.optimizer == "sgd":
        optimiser = torch.optim.SGD(parameters, momentum=settings.momentum, nesterov=settings.nesterov, **shared)
    else:
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        optimiser = kind(parameters, betas=settings.betas, eps=settings.eps, **shared)
    factors: dict[str, Callable[[int], float]] = {
        "constant": lambda step: 1.0,
        "cosine": lambda step: (1 + math.cos(math.pi * step / steps)) / 2,
        "steps": lambda step: 0.1 ** sum(step >= share * steps for share in settings.milestones),
    }

    def factor(step: int) -> float:
        return factors[settings.lr_schedule](step) * min(1, (step + 1) / max(settings.warmup * steps, 1))

    return optimiser, torch.optim.lr_scheduler.LambdaLR(optimiser, factor)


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
    """Each training row's chance, such that all cells are drawn equally often.

    Unknown is no group, or its few cases would be drawn as often as a whole one. They keep their share of the draws.
    """
    if schedule.balance == "none":
        return None
    columns = {"class": task.data.labels, "group": task.groups.codes}
    cells = np.stack([columns[name][task.rows] for name in schedule.balance.split("_")], 1)
    unknown, chances = (cells == UNKNOWN).any(axis=1), np.zeros(len(cells))
    for part in (unknown, ~unknown):
        _, cell, counts = np.unique(cells[part], axis=0, return_inverse=True, return_counts=True)
        chances[part] = part.mean() / (counts[cell.ravel()] * len(counts))
    return chances


class GroupWeights(nn.Module):
    """`train.group_dro`: reduces a term that has a value for each case."""

    log_q: Tensor

    def __init__(self, task: Task, schedule: Schedule) -> None:
        super().__init__()
        self.codes, self.step = task.groups.codes, float(schedule.group_dro or 0)
        # Each group's part of an epoch's draws.
        drawn = np.bincount(self.codes[task.rows] + 1, sampling_chances(task, schedule), len(task.groups.names) + 1)[1:]
        shares = to_device(drawn.astype(np.float32))
        self.weights = F.pad(equal_shares(shares), (0, 1), value=1)  # the last is that of an unknown group
        self.register_buffer("log_q", (shares > 0).float().log())

    def forward(self, losses: Tensor, rows: np.ndarray) -> Tensor:
        groups = to_device(self.codes[rows])
        return worst_group_loss(self.log_q, self.step, losses * self.weights[groups], groups)


def _gradient_norm(term: Tensor, parameters: list[nn.Parameter]) -> float:
    if not term.requires_grad:
        return 0.0
    gradients = torch.autograd.grad(term, parameters, retain_graph=True, allow_unused=True)
    return math.hypot(*(float(gradient.norm()) for gradient in gradients if gradient is not None))
