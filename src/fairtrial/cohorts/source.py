"""What a reader returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from PIL import Image

from fairtrial.cohorts.images import pictures
from fairtrial.cohorts.images.grey import Window
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remarks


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
    window: Window | None = None

    def use_window(self, center: float, width: float) -> None:
        if self.decode_array:
            raise UserError("`window` is for image files, and this data set holds arrays")
        self.window = center, width

    def picture(self, file: str, size: int) -> Image.Image:
        content = self.content(file)
        return self.decode_array(content) if self.decode_array else pictures.decode(content, size, self.window)

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Add a user's error to the problems, and go on."""
        try:
            yield
        except UserError as error:
            self.problems.append(str(error))
