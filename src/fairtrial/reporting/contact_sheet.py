"""A contact sheet of a cohort's decoded images, on which a misread one is seen at a glance."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.reporting.sheets import local_file

SIDE, COLUMNS, ROWS, CAPTION = 64, 16, 2, 14  # pixels, images, images of each class, pixels


def write_sheet(cohort: Cohort, path: Path) -> None:
    """A random sample of each class and of each skin tone, and then the images with the fewest grey levels."""
    if cohort.features:
        raise UserError("a cohort of given features has no images for a contact sheet: leave out --sheets")
    marks, rng = cohort.marks(), np.random.default_rng(0)
    bands = [(name, rng.permutation(np.flatnonzero(marks[name] == 1))) for name in cohort.classes]
    if "tone" in cohort.cases:
        tones = cohort.cases.groupby("tone").indices
        bands += [(f"tone: {name or 'unknown'}", rng.permutation(rows)) for name, rows in tones.items()]
    levels = [len(np.unique(image[::2, ::2, 1])) for image in cohort.images]
    bands.append(("fewest grey levels", np.argsort(levels, kind="stable")))
    height = CAPTION + ROWS * SIDE
    sheet = Image.new("RGB", (COLUMNS * SIDE, len(bands) * height), "white")
    for band, (name, rows) in enumerate(bands):
        ImageDraw.Draw(sheet).text((2, band * height), name, "black")
        for place, row in enumerate(rows[: ROWS * COLUMNS]):
            corner = place % COLUMNS * SIDE, band * height + CAPTION + place // COLUMNS * SIDE
            sheet.paste(Image.fromarray(np.array(cohort.images[row])).resize((SIDE - 1, SIDE - 1)), corner)
    with local_file(path) as draft:
        sheet.save(draft)
