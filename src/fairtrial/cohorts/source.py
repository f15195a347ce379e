"""What a reader returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from PIL import Image

from fairtrial.cohorts.features.files import FeatureFile
from fairtrial.cohorts.images import pictures
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remarks
from fairtrial.tables.ids import Unit


@dataclass
class Source:
    """A data set before splitting and decoding.

    `cases` has `case`, `subject`, `label` (a class name) and `file`, which is empty where the image is absent.
    It may add `split` (the publisher's), `note`, attributes, and `row`, which cites a manifest's row in messages.
    """

    cases: pd.DataFrame
    classes: list[str]
    content: Callable[[str], bytes] = lambda file: Path(file).read_bytes()
    decode_array: Callable[[bytes], Image.Image] | None = None  # where the content is no image file
    remarks: Remarks = field(default_factory=list)  # shown on the data card
    keep_split: bool = False  # the reader's own split is the point, leaks included
    problems: list[str] = field(default_factory=list)  # of rows that were left out, so that all can be listed at once
    unit: Unit = "patient"  # what a subject is
    features: dict[str, FeatureFile] = field(default_factory=dict)  # in place of images; `file` is then the case's id

    @property
    def item(self) -> str:
        """What a sentence calls one case."""
        return "case" if self.features else "image"

    def picture(self, file: str, preparation: Preparation, least_side: int) -> Image.Image:
        content = self.content(file)
        return self.decode_array(content) if self.decode_array else pictures.decode(content, preparation, least_side)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Add a user's error to the problems, and go on."""
        try:
            yield
        except UserError as error:
            self.problems.append(str(error))
