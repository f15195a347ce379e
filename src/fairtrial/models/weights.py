"""Pretrained weights: a Hugging Face model at a revision, or a local file or folder with its checksum."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from pydantic import field_validator

from fairtrial.config.errors import UserError
from fairtrial.config.settings import Settings
from fairtrial.storage.digests import digest, remembered_digest

# On a GPU, transformers would fetch kernels from the hub: code at no fixed revision, on nodes that may be offline.
os.environ.setdefault("USE_HUB_KERNELS", "0")
SUFFIXES = (".safetensors", ".ckpt", ".pth", ".pt", ".bin")


class Weights(Settings):
    model: str
    revision: str = "main"

    @field_validator("model")
    @classmethod
    def _without_the_hubs_mark(cls, model: str) -> str:
        """timm and open_clip write a Hugging Face name as `hf-hub:OWNER/NAME`."""
        return re.sub("^hf[-_]hub:", "", model)

    @property
    def local(self) -> bool:
        return self.model.startswith((".", "/")) or Path(self.model).exists()

    @property
    def is_file(self) -> bool:
        return self.model.endswith(SUFFIXES)

    @property
    def pinned(self) -> bool:
        return self.local or re.fullmatch("[0-9a-f]{40}", self.revision) is not None

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Wrap a library's loading call, so that a failure names the model and the fix."""
        if self.local:
            self._verify()
        with self.reading():
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise UserError(
                f"cannot load {self.model} at revision {self.revision}: {error}\nCheck the name and the network. "
                "A gated model needs its licence accepted on huggingface.co, and HF_TOKEN set."
            ) from None

    def file(self, name: str) -> Path:
        """One file of the model, downloaded if need be."""
        from huggingface_hub import hf_hub_download

        with self.loading():
            if not self.local:
                return Path(hf_hub_download(self.model, name, revision=self.revision))
            path = Path(self.model)
            return (path / name if path.is_dir() else path).resolve(strict=True)

    def file_if_there(self, name: str) -> Path | None:
        """A file that the model may lack. For a single local file, one beside it."""
        from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError

        if self.local:
            path = Path(self.model)
            file = (path if path.is_dir() else path.parent) / name
            return file if file.is_file() else None
        with self.loading(), suppress(RemoteEntryNotFoundError):
            # A node that is offline cannot ask again.
            if self.pinned and try_to_load_from_cache(self.model, name, revision=self.revision) is _CACHED_NO_EXIST:
                return None
            return Path(hf_hub_download(self.model, name, revision=self.revision))
        return None

    def resolved(self, name: str = "config.json") -> Self:
        """These weights at the commit that their revision stands for now. `name` is one of their files."""
        if self.pinned:
            return self
        # The hub's cache keeps each file in a folder that is named after its commit.
        return self.model_copy(update={"revision": self.file(name).parent.name})

    def require(self, name: str) -> None:
        """Raise unless the model can be had, without downloading it. `name` is one of its files."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        with self.loading():
            if not self.local and not isinstance(try_to_load_from_cache(self.model, name, revision=self.revision), str):
                hf_hub_download(self.model, name, revision=self.revision, dry_run=True)

    def checksum(self) -> str:
        """The revision of local weights. DVC cannot see them change, so it is a parameter."""
        path = Path(self.model)
        if not path.exists():
            raise UserError(f"the weights {path} do not exist")
        files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
        return "sha-" + digest([remembered_digest(file) for file in files if file.is_file()])[:12]

    def _verify(self) -> None:
        if self.revision != (checksum := self.checksum()):
            raise UserError(
                f"local weights are versioned by their checksum: set `revision: {checksum}` for {Path(self.model)}"
            )
