"""DAFL, DENSE and FedISCA: a student learns from the clients on made-up images.

They get the clients' models and nothing of the cohort. The last epoch counts, as such a server has no labels.
"""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.config.console import inner_bar
from fairtrial.storage import store
from fairtrial.storage.arrays import create_array
from fairtrial.storage.digests import derive_seed
from fairtrial.studies.fedmme import synthesis
from fairtrial.studies.fedmme.settings import Dafl, Dense, Fedisca
from fairtrial.studies.fedmme.synthesis import Generator, Teacher, divergence
from fairtrial.training import resume
from fairtrial.training.devices import device, precision
from fairtrial.training.log import Log
from fairtrial.training.loop import finite_means, make_optimiser
from fairtrial.training.pixels import to_device
from fairtrial.training.settings import Optimiser


@dataclass
class Server:
    teacher: Teacher
    student: nn.Module
    classes: int
    size: int
    normalise: Callable[[Tensor], Tensor]  # from the 0-1 scale to the clients' input
    seed: int
    log: Log
    state: dict[str, Any] = field(default_factory=dict)  # what an epoch changes besides the student
    rng: np.random.Generator = field(init=False)  # the current epoch's

    def run(self, network: nn.Module, inputs: Tensor) -> Tensor:
        """In the teacher's precision. Losses stay in float32."""
        with precision(self.teacher.precision):
            return network(inputs).float()

    def epochs(self, count: int) -> Iterator[tuple[int, Callable[[str, dict[str, Tensor]], Tensor]]]:
        """Each epoch, with a function that notes a step's terms and returns their sum."""
        steps: dict[tuple[str, ...], list[Tensor]] = {}
        seconds = [0.0]

        def total(part: str, terms: dict[str, Tensor]) -> Tensor:
            values = torch.stack(list(terms.values()))
            steps.setdefault((part, *terms), []).append(values.detach())
            return values.sum()

        remaining = resume.epochs("server", count, self.student, {**self.state, "log": self.log.rows, "time": seconds})
        bar = inner_bar("distilling", count, "epoch")
        for epoch in remaining:
            started, self.rng = time.perf_counter(), np.random.default_rng(derive_seed(self.seed, "server", epoch))
            torch.manual_seed(derive_seed(self.seed, "noise", epoch))
            yield epoch, total
            for (part, *names), values in steps.items():
                self.log.history(part, epoch, **finite_means(values, names, f"{part}, epoch {epoch}"))
            steps.clear()
            bar.update(epoch - bar.n)
            seconds[0] += time.perf_counter() - started
        bar.close()
        self.log.cost("server", seconds=seconds[0])

    def learner(self, settings: Optimiser, steps: int) -> Callable[[Tensor], None]:
        optimiser, scheduler = make_optimiser(self.student.parameters(), settings, steps)
        self.state |= {"optimiser": optimiser, "scheduler": scheduler}

        def learn(loss: Tensor) -> None:
            _step(optimiser, loss)
            scheduler.step()

        return learn


def _step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def dafl_terms(logits: Tensor, activation: Tensor, settings: Dafl) -> dict[str, Tensor]:
    return {
        "one_hot": settings.one_hot * F.cross_entropy(logits, logits.argmax(1)),
        "entropy": settings.entropy * synthesis.negative_entropy(logits),
        "activation": -settings.activation * activation,
    }


def dafl(server: Server, settings: Dafl) -> None:
    generator = nn.Sequential(Generator(settings.latent_dim, settings.channels, server.size, dense=False), nn.Tanh())
    if settings.standardised:
        generator.append(nn.BatchNorm2d(3, affine=False))
    generator.to(device())
    optimiser = torch.optim.Adam(generator.parameters(), settings.lr)
    learn = server.learner(settings.student, settings.epochs * settings.steps)
    server.state |= {"generator": generator, "generator's optimiser": optimiser}
    server.student.train()
    for _, total in server.epochs(settings.epochs):
        for _ in range(settings.steps):
            images = server.run(generator, torch.randn(settings.batch_size, settings.latent_dim, device=device()))
            images = images if settings.standardised else server.normalise((images + 1) / 2)
            logits, activation = server.teacher.with_activation(images)
            _step(optimiser, total("synthesis", dafl_terms(logits, activation, settings)))
            guess = server.run(server.student, images.detach())
            learn(total("student", {"loss": divergence(logits.detach(), guess).mean()}))


def dense_terms(logits: Tensor, gap: Tensor, student: Tensor, labels: Tensor, settings: Dense) -> dict[str, Tensor]:
    return {
        "class": F.cross_entropy(logits, labels),
        "batch_norm": settings.batch_norm * gap,
        "boundary": -settings.boundary * synthesis.disagreement(logits, student),
    }


@dataclass
class _Pool:
    """DENSE's images so far, as a part of a saved epoch."""

    images: np.ndarray
    filled: int = 0

    def state_dict(self) -> dict[str, Tensor]:
        return {"images": torch.from_numpy(self.images[: self.filled])}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.filled = len(state["images"])
        self.images[: self.filled] = state["images"].numpy()


def dense(server: Server, settings: Dense) -> None:
    batch, size = settings.batch_size, server.size
    learn = server.learner(settings.student, settings.epochs * (settings.epochs + 1) // 2)
    with store.scratch() as folder:  # at 224 px the pool reaches 8 GB
        pool = create_array(folder / "pool.npy", np.uint8, (settings.epochs * batch, 3, size, size))
        server.state["pool"] = _Pool(pool)
        for epoch, total in server.epochs(settings.epochs):
            pool[(epoch - 1) * batch : epoch * batch] = _dense_batch(server, settings, total)
            server.state["pool"].filled = epoch * batch
            server.student.train()
            for rows in server.rng.permutation(epoch * batch).reshape(-1, batch):
                images = server.normalise(_flip(to_device(pool[rows]) / 255, server.rng))
                with torch.no_grad():
                    logits = server.teacher(images)
                guess = server.run(server.student, images)
                learn(total("student", {"loss": divergence(logits, guess, settings.temperature).mean()}))


def _dense_batch(server: Server, settings: Dense, total: Callable[[str, dict[str, Tensor]], Tensor]) -> np.ndarray:
    """Train a new generator together with its noise, and return its batch of lowest loss as 8-bit images."""
    generator = Generator(settings.latent_dim, settings.channels, server.size, dense=True).to(device())
    noise = torch.randn(settings.batch_size, settings.latent_dim, device=device(), requires_grad=True)
    labels = to_device(server.rng.integers(server.classes, size=settings.batch_size))
    optimiser = torch.optim.Adam([*generator.parameters(), noise], settings.lr, betas=(0.5, 0.999))
    server.student.eval()
    best, lowest = torch.zeros((), device=device()), torch.full((), torch.inf, device=device())
    for _ in range(settings.steps):
        images = server.run(generator, noise).sigmoid()
        seen = server.normalise(_flip(shifted(images, server.rng, settings), server.rng))
        guess = server.run(server.student, seen)
        loss = total("synthesis", dense_terms(*server.teacher.with_statistics(seen), guess, labels, settings))
        best, lowest = torch.where(loss < lowest, images.detach(), best), torch.minimum(loss.detach(), lowest)
        _step(optimiser, loss)
    return (best * 255).byte().cpu().numpy()


def shifted(images: Tensor, rng: np.random.Generator, settings: Dense) -> Tensor:
    """A random crop after padding by 4 px. Black borders give a loss that no generator can lower on bright images."""
    top, left = rng.integers(9, size=2)
    padded = F.pad(images, (4, 4, 4, 4), "constant" if settings.black_border else "circular")
    return padded[..., top : top + images.shape[2], left : left + images.shape[3]]


def _flip(images: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.where(to_device(rng.random((len(images), 1, 1, 1)) < 0.5), images.flip(3), images)


def fedisca_terms(logits: Tensor, gap: Tensor, images: Tensor, labels: Tensor, settings: Fedisca) -> dict[str, Tensor]:
    return {
        "class": F.cross_entropy(logits, labels),
        "batch_norm": settings.batch_norm * gap,
        "variation": settings.variation * synthesis.variation(images),
    }


def fedisca_loss(original: Tensor, adapted: Tensor, student: Tensor, progress: float, temperature: float) -> Tensor:
    """The noisier the images, the more the student listens to the teacher that is adapted to noise."""
    mixed = progress * divergence(original, student, temperature)
    return (mixed + (1 - progress) * divergence(adapted, student, temperature)).mean()


def fedisca(server: Server, settings: Fedisca) -> None:
    """The official code keeps every step's batch (30 GB at 224 px) to pass them backwards through the adapted teacher.

    That teacher stays in training mode, where it normalises by each batch's own statistics, so the pass changes
    nothing. The student therefore learns from each batch as it is made, with the same result.
    """
    adapted = copy.deepcopy(server.teacher).train()
    learn = server.learner(settings.student, settings.epochs * settings.steps)
    labels = torch.arange(settings.batch_size, device=device()) % server.classes
    server.student.train()
    for _, total in server.epochs(settings.epochs):
        images = torch.randn(settings.batch_size, 3, server.size, server.size, device=device(), requires_grad=True)
        optimiser = torch.optim.Adam([images], settings.lr)
        for step in range(settings.steps):
            rolled = images.roll(server.rng.integers(-settings.jitter, settings.jitter + 1, 2).tolist(), (2, 3))
            logits, gap = server.teacher.with_statistics(rolled)
            _step(optimiser, total("synthesis", fedisca_terms(logits, gap, rolled, labels, settings)))
            with torch.no_grad():
                batch = images.clone()
                targets = server.teacher(batch), adapted(batch)
            loss = fedisca_loss(
                *targets, server.run(server.student, batch), step / settings.steps, settings.temperature
            )
            learn(total("student", {"loss": loss}))
