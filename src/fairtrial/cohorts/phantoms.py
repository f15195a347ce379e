"""Generated cohorts whose truth is known: a lesion on skin, with a bias of a chosen size.

A lesion's colour shows a noisy two-number feature whose mean depends on the class. For darker subjects the means
move together by `bias`, so with two classes the best possible AUC is Phi(signal * (1 - bias) / sqrt(2)) there, and
Phi(signal / sqrt(2)) for the rest. Their skin darkens by `bias` too, so at 0 no image depends on any group.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.cohorts import splits
from fairtrial.cohorts.cohort import create_images, image_hash, write_cases
from fairtrial.cohorts.settings import Phantoms

FINDINGS = {
    "benign": "calm even",
    "malignant": "red inflamed",
    "vascular": "blue vascular",
    "keratotic": "yellow scaly",
}
PHRASES = ("a {} lesion", "skin with a {} lesion", "one {} spot on the skin", "the mark looks {}")
SKIN, DARKENING, LESION = np.array([228, 190, 165]), np.array([90, 90, 85]), np.array([120, 85, 80])
COLOUR_AXES = np.array([[24, -9, -6], [-4, -2, 20]])  # feature -> RGB


def generate(settings: Phantoms, out: Path) -> None:
    rng = np.random.default_rng(settings.seed)
    count, classes = settings.subjects, list(FINDINGS)[: settings.classes]
    subject = np.repeat(np.arange(count), settings.cases_per_subject)
    label = rng.permutation(np.arange(count) % settings.classes)[subject]
    darker, female = (rng.random(count) < 0.4)[subject], (rng.random(count) < 0.5)[subject]

    turn = 2 * np.pi * label / settings.classes
    centre = -np.stack([np.cos(turn), np.sin(turn)], 1) * settings.signal / 2
    # Unit variance, 70% of it shared by a subject's cases.
    noise = np.sqrt(0.7) * rng.normal(size=(count, 2))[subject] + np.sqrt(0.3) * rng.normal(size=centre.shape)
    lost = settings.bias * darker[:, None]
    lesions, skins = LESION + (centre * (1 - lost) + noise) @ COLOUR_AXES, SKIN - lost * DARKENING

    images = create_images(out, len(subject), settings.image_size)
    for index, (skin, lesion) in enumerate(zip(skins, lesions, strict=True)):
        images[index] = _draw(skin, lesion, settings.image_size, rng)
    images.flush()

    told = np.where(rng.random(len(label)) < settings.note_signal, label, rng.integers(len(classes), size=len(label)))
    cases = pd.DataFrame(
        {
            "case": [f"case{index:06d}" for index in range(len(subject))],
            "subject": [f"subject{index:06d}" for index in subject],
            "label": label,
            "note": [PHRASES[rng.integers(len(PHRASES))].format(FINDINGS[classes[index]]) for index in told],
            "image_hash": list(map(image_hash, images)),
            "tone": np.where(darker, "darker", "lighter"),
            "sex": np.where(female, "female", "male"),
        }
    )
    shares = {"test": settings.split.test, "val": settings.split.val}
    cases.insert(2, "split", splits.hold_out(cases, shares, settings.seed))
    write_cases(
        out,
        cases,
        source="phantoms",
        synthetic=True,
        classes=classes,
        attributes=settings.attribute_names(),
        remarks=[f"Planted bias: darker subjects lose {settings.bias:.0%} of the class signal. Sex has no effect."],
        settings=settings.model_dump(mode="json"),
    )


def _draw(skin: np.ndarray, lesion: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] - rng.uniform(-0.2, 0.2, (2, 1, 1))
    outline = rng.uniform(0.4, 0.6) * (1 + 0.12 * np.sin(rng.integers(2, 6) * np.arctan2(y, x) + rng.uniform(0, 7)))
    inside = np.clip((outline - np.hypot(y, x)) / 0.08, 0, 1)[..., None]
    image = inside * lesion + (1 - inside) * (skin + rng.normal(0, 6)) + rng.normal(0, 3, (size, size, 3))
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)
