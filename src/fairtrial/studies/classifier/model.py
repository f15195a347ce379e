"""An arm's `Method` on its backbone, as a task for the loop."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.heads import standardisation
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.studies.classifier.baselines import METHODS
from fairtrial.studies.classifier.given import GivenEncoder, frozen_encoder
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.devices import device
from fairtrial.training.job import Job, load_weights, weights_of
from fairtrial.training.loop import Task, batches
from fairtrial.training.method import Batch, Method, TaskInfo
from fairtrial.training.pixels import IMAGENET, Pixels, to_device
from fairtrial.training.user_code import imported

# The default rate of pretrained layers, as a share of the head's. Without batch norm, a network forgets more easily.
RATE_WITH_BATCH_NORM, RATE_WITHOUT = 0.5, 0.02


class StoredFeatures(nn.Module):
    """Stands in for a frozen backbone. Each feature has mean 0 and variance 1 on the training cases."""

    mean: Tensor
    sd: Tensor

    def __init__(self, encoder: FrozenEncoder | GivenEncoder, training_rows: np.ndarray) -> None:
        super().__init__()
        self.encoder, self.width = encoder, encoder.features.width
        known = encoder.features[training_rows] if len(training_rows) else np.zeros((1, self.width), np.float32)
        mean, sd = standardisation(torch.from_numpy(known))
        self.register_buffer("mean", mean)
        self.register_buffer("sd", sd)
        self._expected: tuple[Tensor, int, np.ndarray] | None = None

    def expect(self, images: Tensor, rows: np.ndarray) -> None:
        self._expected = images, images._version, rows

    def of(self, rows: np.ndarray) -> Tensor:
        return (to_device(self.encoder.features[rows]) - self.mean) / self.sd

    def forward(self, images: Tensor) -> Tensor:
        """A batch as the loop gave it is looked up. Images that a method has changed go through the network."""
        if self._expected and images is self._expected[0] and images._version == self._expected[1]:
            return self.of(self._expected[2])
        return (self.encoder.encode(images) - self.mean) / self.sd


@contextmanager
def method_class(settings: Classifier) -> Iterator[type[Method]]:
    if settings.own_method is None:
        yield METHODS[settings.method]
        return
    with imported(settings.method) as found:
        if not (isinstance(found, type) and issubclass(found, Method)):
            raise UserError(f"{settings.method} is no subclass of fairtrial.training.method.Method")
        yield found


def task_info(job: Job[Classifier]) -> TaskInfo:
    counts = cell_counts(job, job.data.train)
    return TaskInfo(job.data.classes, job.groups.names, job.size, counts, job.settings.frozen, job.data.task)


def cell_counts(job: Job[Classifier], rows: np.ndarray) -> Tensor:
    return to_device(job.data.target.counts(job.data.labels[rows], job.groups.codes[rows], len(job.groups.names)))


class Model:
    def __init__(self, job: Job[Classifier], kind: type[Method], info: TaskInfo) -> None:
        self.job, self.settings = job, job.settings
        self.backbone = self._backbone()
        self.backbone_used = False
        if self.backbone is not None:
            self.backbone.register_forward_pre_hook(self._note_use)
        try:
            inspect.signature(kind).bind("backbone", "task", **self.settings.options)
        except TypeError as error:
            raise UserError(f"{self.settings.method} must take (backbone, task) and its `options`: {error}") from None
        job.seed_torch("method")
        self.method = kind(self.backbone, info, **self.settings.options).to(device())
        self.pixels = self._pixels()
        self.penalty = 0.0  # on the head's weights

    def _backbone(self) -> StoredFeatures | ImageEncoder | None:
        settings, job = self.settings, self.job
        if settings.frozen:
            return StoredFeatures(frozen_encoder(job), job.data.train)
        if settings.backbone is None:
            return None
        job.seed_torch("backbone")
        network = ImageEncoder(settings.backbone, job.size)
        if settings.mode == "blocks":
            network.train_only_last(settings.blocks)
        if settings.mode == "lora":
            network.train_only_adapters(settings.lora)
        return network

    def weights(self) -> dict[str, np.ndarray]:
        """What is saved. Under adapters, the backbone's own weights and statistics are as its revision has them."""
        weights, unchanged = weights_of(self.method, frozen_too=True), self._unchanged()
        return {name: array for name, array in weights.items() if name not in unchanged}

    def parameters_saved(self) -> int:
        unchanged = self._unchanged()
        return sum(one.numel() for name, one in self.method.named_parameters() if name not in unchanged)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        state = weights_of(self.method, frozen_too=True)
        load_weights(self.method, {name: state[name] for name in self._unchanged()} | weights)

    def _unchanged(self) -> set[str]:
        if self.settings.mode != "lora" or self.backbone is None:
            return set()
        fixed = {id(one) for one in (*self.backbone.parameters(), *self.backbone.buffers()) if not one.requires_grad}
        return {name for name, one in self.method.state_dict(keep_vars=True).items() if id(one) in fixed}

    def _note_use(self, *_: Any) -> None:
        self.backbone_used = True

    def _pixels(self) -> Pixels | None:
        if isinstance(self.backbone, StoredFeatures):
            return self.backbone.encoder.pixels if self.method.READS_PIXELS else None
        return Pixels(self.job.data.images, self.job.size, self.backbone.statistics if self.backbone else IMAGENET)

    def images(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Tensor:
        if (given := self.job.data.features) is not None:
            return to_device(given[rows])
        images = self.pixels(rows, self.settings.train.augment, rng) if self.pixels else torch.empty(len(rows), 0)
        if isinstance(self.backbone, StoredFeatures):
            self.backbone.expect(images, rows)
        return images

    @torch.no_grad()
    def features(self, rows: np.ndarray) -> Tensor:
        """The backbone's, as it is now."""
        if isinstance(self.backbone, StoredFeatures):
            return self.backbone.of(rows)
        assert self.backbone
        return torch.cat(
            [self.backbone.eval()(self.images(part)) for part in batches(rows, self.settings.train.batch_size)]
        )

    def forward(self, rows: np.ndarray, rng: np.random.Generator | None) -> Tensor:
        logits, wanted = self.method(self.images(rows, rng)), (len(rows), len(self.job.data.classes))
        if (shape := tuple(getattr(logits, "shape", ()))) != wanted:
            raise self._fault("forward", f"must give logits of shape (batch, classes), here {wanted}, not {shape}")
        return logits

    def losses(self, rows: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
        labels, groups = to_device(self.job.data.labels[rows]), to_device(self.job.groups.codes[rows])
        terms = self.method.losses(Batch(self.images(rows, rng), labels, groups))
        if not (isinstance(terms, dict) and terms and all(isinstance(term, Tensor) for term in terms.values())):
            raise self._fault("losses", 'must give named tensors, such as {"loss": loss}')
        if not any(term.requires_grad for term in terms.values()):
            raise self._fault("losses", "gives no term that depends on a trained parameter")
        if self.penalty:
            terms = terms | {"head_penalty": self.penalty / 2 * self.method.head.weight.square().sum()}
        return terms

    def _fault(self, function: str, problem: str) -> UserError:
        code = getattr(type(self.method), function).__code__
        file = self.settings.method.partition(":")[0].replace(".", "/")
        line = f", line {code.co_firstlineno}" if code.co_filename.endswith(f"{file}.py") else ""
        return UserError(f"{file}.py{line}: `{function}` {problem}")

    @property
    def backbone_lr(self) -> float | None:
        if not isinstance(self.backbone, ImageEncoder) or self.settings.backbone is None:
            return None
        normed = any(isinstance(layer, nn.BatchNorm2d) for layer in self.backbone.modules())
        is_new = self.settings.mode == "lora" or not self.settings.backbone.pretrained
        share = 1 if is_new else RATE_WITH_BATCH_NORM if normed else RATE_WITHOUT
        return self.settings.backbone_lr or share * self.settings.train.lr

    def task(self) -> Task:
        groups = [group | {"params": list(group["params"])} for group in self.method.parameter_groups()]
        if self.backbone_lr and self.backbone:
            taken = {id(parameter) for group in groups for parameter in group["params"]}
            rest = [one for one in self.backbone.parameters() if one.requires_grad and id(one) not in taken]
            groups.append({"params": rest, "lr": self.backbone_lr})
        data = self.job.data
        task = Task(
            self.method,
            self.forward,
            data,
            self.job.groups,
            data.train,
            data.val,
            self.losses,
            self.pixels,
            blocks=[] if self.settings.frozen else None,
            gradient_norms=self.settings.own_method is not None,
            parameter_groups=groups,
        )
        if self.settings.own_method and len(data.train):
            task.predict(data.train[:2], 2)  # a fault in `forward` would otherwise show only after an epoch
        return task
