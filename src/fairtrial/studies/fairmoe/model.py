"""The two towers with their expert layers, reading cases by row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models.features import batch_size, features_key, frozen_features
from fairtrial.models.sources import revision
from fairtrial.storage.digests import digest
from fairtrial.storage.feature_files import Features
from fairtrial.studies.fairmoe import backbones
from fairtrial.studies.fairmoe.backbones import frozen_trunk
from fairtrial.studies.fairmoe.experts import Routing, embedding_layer, feature_layer
from fairtrial.studies.fairmoe.settings import LAYERS, FairMoe
from fairtrial.studies.fairmoe.towers import Tower
from fairtrial.training.devices import device, precision
from fairtrial.training.job import Job
from fairtrial.training.pixels import Pixels, to_device

TEXT_BATCH = 8


@dataclass(frozen=True)
class Encoded:
    features: Tensor  # (batch, width), of unit length
    routings: dict[str, Routing]  # by layer
    pooled: Tensor  # (batch,) positions of the token that is read


def shorten(note: str, limit: int) -> str:
    """The official cut: at `limit` characters, then back to the last space."""
    note = note.strip()
    return note if len(note) <= limit else note[:limit].rpartition(" ")[0] or note[:limit]


def _cosines(images: Encoded, texts: Encoded) -> Tensor:
    with precision("float32"):  # in 16 bits, 2,000 scores collapse to a few dozen values
        return images.features @ texts.features.T


class Clip(nn.Module):
    def __init__(self, job: Job[FairMoe], groups: int) -> None:
        super().__init__()
        settings, data, backbone = job.settings, job.data, job.settings.backbone
        if len(settings.prompts) != len(data.classes):
            raise UserError(f"give one prompt for each class, in this order: {', '.join(data.classes)}")
        self.settings = settings
        job.seed_torch("backbone")
        loaded = backbones.load(backbone, job.size)
        self.image, self.text = Tower(loaded.image), Tower(loaded.text)
        self.scale, self.width = loaded.scale, loaded.width
        self._add_experts(job, max(1, groups))
        self.to(device())
        normalisation = backbones.normalisation(backbone)
        self.pixels = Pixels(data.images, job.size, (normalisation.mean, normalisation.sd))

        # Texts are the prompts, then each distinct note. A case without a note is paired with the empty text.
        notes = [shorten(note, settings.note_characters) for note in data.cases["note"]]
        texts = {text: row for row, text in enumerate(dict.fromkeys([*settings.prompts, *notes]))}
        self.prompts = np.array([texts[prompt] for prompt in settings.prompts])
        paired = settings.text == "notes"
        self.paired = np.array([texts[note] for note in notes]) if paired else self.prompts[data.labels]
        self.ids = loaded.tokenise(list(texts)).numpy()

        self.cached: dict[str, Features] = {}
        for tower in (self.image, self.text) if backbone.frozen_trunk else ():
            tower.trunk.requires_grad_(False)

    def cache_trunks(self, job: Job[FairMoe]) -> None:
        """Run the frozen trunks once over every image and text, for all arms and seeds."""
        backbone, size = self.settings.backbone, job.size
        # The image size decides how many numbers a random image tower draws before the text tower's turn.
        trunks: list[object] = [backbone.trunks(), [job.seed, size] if backbone.random else None]
        trunks += [revision(weights) for weights in (backbone.checkpoint, backbone.image, backbone.text) if weights]
        self.cached["image"] = frozen_features(
            features_key(["image", trunks, size], backbones.__file__),
            job.data.image_hashes,
            self.image.trunk.eval,
            lambda trunk, rows: frozen_trunk(trunk, self.pixels(rows), backbone),
            batch_size(size),
        )
        self.cached["text"] = frozen_features(
            features_key(["text", trunks], backbones.__file__),
            [digest(ids) for ids in self.ids.tolist()],
            self.text.trunk.eval,
            lambda trunk, rows: trunk(to_device(self.ids[rows])),
            TEXT_BATCH,
        )

    def _add_experts(self, job: Job[FairMoe], groups: int) -> None:
        experts = self.settings.experts
        for layer in (layer for layer in LAYERS if layer in experts.layers):
            job.seed_torch(layer)  # an ablation leaves the other layers' start as it was
            kind, side = layer.split("_")
            tower = getattr(self, side)
            if kind == "embedding":
                tower.embedding = embedding_layer(tower.mlp(experts.copy_block), experts)
                tower.subtract_input = experts.subtract_input
            else:
                tower.feature = feature_layer(self.width, experts.feature_count or groups, experts)
            getattr(tower, kind).requires_grad_(layer not in experts.untrained)

    def images(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Encoded:
        if self.cached:
            tokens = to_device(self.cached["image"][rows])
        elif self.settings.backbone.frozen_trunk:
            tokens = frozen_trunk(self.image.trunk, self.pixels(rows), self.settings.backbone)
        else:
            tokens = self.image.trunk(self.pixels(rows, self.settings.train.augment, rng))
        return self._finish("image", tokens, self.image.positions(tokens))

    def texts(self, rows: np.ndarray) -> Encoded:
        """`rows` index the distinct texts: take them from `prompts` or `paired`."""
        ids = to_device(self.ids[rows])
        tokens = to_device(self.cached["text"][rows]) if self.cached else self.text.trunk(ids)
        return self._finish("text", tokens, self.text.positions(ids))

    def pairs(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> tuple[Tensor, dict[str, Routing]]:
        """The logits of each case's image against each case's text, (batch, batch), and every layer's routing."""
        images, texts = self.images(rows, rng), self.texts(self.paired[rows])
        return self.scale * _cosines(images, texts), images.routings | texts.routings

    def classify(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Tensor:
        """Logits from the class prompts. No note is read."""
        cosines = _cosines(self.images(rows, rng), self.texts(self.prompts))
        return cosines * (self.scale if self.settings.scaled_scores else 1)

    @torch.no_grad()
    def encodings(self, parts: list[np.ndarray]) -> Iterator[Encoded]:
        for rows in parts:
            yield self.images(rows)
            yield self.texts(self.paired[rows])

    def _finish(self, side: str, tokens: Tensor, pooled: Tensor) -> Encoded:
        features, routings = getattr(self, side)(tokens, pooled)
        named = {f"{kind}_{side}": routing for kind, routing in routings.items()}
        return Encoded(F.normalize(features.float(), dim=1), named, pooled)
