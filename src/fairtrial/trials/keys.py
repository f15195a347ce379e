"""What a run's key holds besides its rows and its seed. No torch is imported, so a stored run is found at once."""

import inspect
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from fairtrial.config.settings import sections_in
from fairtrial.models.sources import revision
from fairtrial.models.weights import Weights
from fairtrial.storage import code
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.storage.text_files import Vectors
from fairtrial.training.settings import Arm

SHARED_FOLDERS = (code.PACKAGE / "training", code.PACKAGE / "models")


def study_files(kind: type[Arm]) -> list[Path]:
    """The keyed code of the study whose settings are of this class."""
    folders = {Path(inspect.getfile(kind)).parent, *SHARED_FOLDERS}
    return [*code.keyed_files(*folders), *(code.PACKAGE / file for file in kind.ALSO_KEYED)]


@cache
def code_key(kind: type[Arm]) -> str:
    # The way in which seeds are derived enters by an example.
    return digest(code.files_digest(study_files(kind)), code.minor_versions(), derive_seed("example"))


def inputs(arm: Arm, vectors: Mapping[str, Vectors]) -> list[Any]:
    """What the arm's settings only name: its pretrained weights, and the vectors of any reports that it reads."""
    weights = [one for one in sections_in(arm) if isinstance(one, Weights) and getattr(one, "pretrained", True)]
    read = [made for name, made in vectors.items() if arm.reporter() in (name, "")]
    return [list(map(revision, weights)), [[made.digest, made.made_by] for made in read]]
