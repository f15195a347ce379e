"""What a model learns to tell: classes, ordered grades or findings.

Labels and scores have a row for each case. Scores have a column for each name, and so do the labels of findings.
Only the losses need torch, so a stored run is read without it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

UNKNOWN = -1  # a label or a group


@dataclass(frozen=True)
class Choice:
    """A choice of one class for each case, on the cases where the right one is known."""

    known: np.ndarray  # (cases,) bool
    labels: np.ndarray  # (known cases,)
    scores: np.ndarray  # (known cases, classes)
    predicted: np.ndarray  # (known cases,)


@dataclass(frozen=True)
class Target(ABC):
    TASK: ClassVar[str]
    EXCLUSIVE: ClassVar[bool] = True  # whether each case has exactly one of the names

    names: list[str]
    cuts: Sequence[str] = ()  # of grades

    @property
    @abstractmethod
    def unknown(self) -> Any:
        """The label of a case of which nothing is known."""

    @property
    @abstractmethod
    def cells(self) -> tuple[int, ...]:
        """The shape of a table that counts each label."""

    @abstractmethod
    def cell_of(self, labels: Any, groups: Any) -> tuple[Any, ...]:
        """Each label's place in such a table, where it has one more axis for the groups."""

    @abstractmethod
    def probabilities(self, logits: "Tensor") -> "Tensor": ...

    @abstractmethod
    def loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        """One for each case. There is a weight for each label."""

    @abstractmethod
    def mean_loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor") -> "Tensor": ...

    @abstractmethod
    def choices(self, labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray | None) -> Iterator[Choice]:
        """Those over which a criterion is averaged. By default the top score is predicted."""

    @property
    @abstractmethod
    def binaries(self) -> list[str]:
        """The questions of yes or no, each of which has a threshold. That of two classes has the empty name."""

    @abstractmethod
    def binary_labels(self, labels: np.ndarray) -> np.ndarray:
        """(cases, binaries): 1, 0 or UNKNOWN."""

    @abstractmethod
    def binary_scores(self, scores: np.ndarray) -> np.ndarray:
        """(cases, binaries)."""

    def known(self, labels: Any) -> Any:
        return labels != UNKNOWN

    def counts(self, labels: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
        """The known labels in each cell, (*cells, groups + 1). The last column is the unknown group."""
        counts = np.zeros((*self.cells, group_count + 1), np.float32)
        np.add.at(counts, self.cell_of(labels, groups), self.known(labels))
        return counts

    def unseen(self, labels: np.ndarray) -> list[str]:
        """The classes or findings that no label has."""
        counts = self.counts(labels, np.full(len(labels), UNKNOWN), 0).reshape(len(self.names), -1)
        return [name for name, own in zip(self.names, counts, strict=True) if not own[-1]]

    def cell_weights(self, weigh: Callable[["Tensor"], "Tensor"], counts: "Tensor") -> "Tensor":
        """`weigh` takes a table of classes by groups. Each finding has its own, whose classes are no and yes."""
        import torch

        tables = counts.reshape(-1, *counts.shape[-2:])
        return torch.stack([weigh(table) for table in tables]).reshape(counts.shape)


class Classes(Target):
    """Each case has one class, and its label is that class's index."""

    TASK = "classes"

    @property
    def unknown(self) -> int:
        return UNKNOWN

    @property
    def cells(self) -> tuple[int, ...]:
        return (len(self.names),)

    def cell_of(self, labels: Any, groups: Any) -> tuple[Any, ...]:
        return labels, groups

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(1)

    def loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        from torch.nn.functional import cross_entropy

        losses = cross_entropy(logits, labels, reduction="none")
        return losses if weights is None else losses * weights

    def mean_loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor") -> "Tensor":
        return self.loss(logits, labels) @ weights.to(logits.dtype) / weights.sum()

    def choices(self, labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray | None) -> Iterator[Choice]:
        known, predicted = self.known(labels), scores.argmax(1) if predicted is None else predicted
        yield Choice(known, labels[known], scores[known], predicted[known])

    @property
    def binaries(self) -> list[str]:
        return [""] if len(self.names) == 2 else []

    def _first_positives(self) -> list[int]:
        """For each of the binaries, the first class that counts as yes."""
        return [1] if len(self.names) == 2 else []

    def binary_labels(self, labels: np.ndarray) -> np.ndarray:
        reached = labels[:, None] >= np.array(self._first_positives(), int)
        return np.where(self.known(labels)[:, None], reached, UNKNOWN)

    def binary_scores(self, scores: np.ndarray) -> np.ndarray:
        at_least = scores[:, ::-1].cumsum(1)[:, ::-1]
        return at_least[:, self._first_positives()].clip(max=1)  # a sum may exceed 1 in its last bit


class Grades(Classes):
    """Classes in their order. They are learnt as any classes are, and each cut asks for "this grade or more"."""

    TASK = "grades"

    @property
    def binaries(self) -> list[str]:
        return [f">={grade}" for grade in self.cuts]

    def _first_positives(self) -> list[int]:
        return [self.names.index(grade) for grade in self.cuts]


class Findings(Target):
    """Each case may have any of the findings. Its label holds 1, 0 or UNKNOWN for each."""

    TASK = "findings"
    EXCLUSIVE = False

    @property
    def unknown(self) -> tuple[int, ...]:
        return (UNKNOWN,) * len(self.names)

    @property
    def cells(self) -> tuple[int, ...]:
        return len(self.names), 2

    def cell_of(self, labels: Any, groups: Any) -> tuple[Any, ...]:
        return list(range(len(self.names))), labels, groups[:, None]

    def probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        """The sum over a case's known findings, so that a probe is one logistic regression for each."""
        from torch.nn.functional import binary_cross_entropy_with_logits

        losses = binary_cross_entropy_with_logits(logits, (labels == 1).to(logits.dtype), reduction="none")
        losses = losses * self.known(labels)
        return (losses if weights is None else losses * weights).sum(1)

    def mean_loss(self, logits: "Tensor", labels: "Tensor", weights: "Tensor") -> "Tensor":
        return self.loss(logits, labels, weights).mean()

    def choices(self, labels: np.ndarray, scores: np.ndarray, predicted: np.ndarray | None) -> Iterator[Choice]:
        predicted = (scores >= 0.5).astype(np.int64) if predicted is None else predicted
        for column, known in enumerate(self.known(labels).T):
            score = scores[known, column]
            yield Choice(known, labels[known, column], np.stack([1 - score, score], 1), predicted[known, column])

    @property
    def binaries(self) -> list[str]:
        return self.names

    def binary_labels(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def binary_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores


TARGETS: dict[str, Callable[..., Target]] = {kind.TASK: kind for kind in (Classes, Grades, Findings)}


def target_of(card: dict[str, Any]) -> Target:
    """From a cohort's card, a model's card or a record of runs. The first of those name no task."""
    return TARGETS[card.get("task", "classes")](card["classes"], card.get("cuts", []))


def for_card(target: Target) -> dict[str, Any]:
    return {"task": target.TASK, "classes": target.names, "cuts": list(target.cuts)}
