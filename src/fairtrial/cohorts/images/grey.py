"""From measured values to 8-bit levels."""

import numpy as np
from PIL import Image

Window = tuple[float, float]  # its centre and its width
OUTLIERS = 0.001  # the share of the pixels at each end that may be faults of the detector
FENCE = 0.25  # how far beyond the others they may lie, as a share of the others' range


def own_range(values: np.ndarray, *, clip_outliers: bool) -> tuple[float, float]:
    """The values that become black and white. One hot pixel would otherwise leave the rest a few grey levels."""
    low, high = float(values.min()), float(values.max())
    if not clip_outliers or values.size < 100:  # among so few, none is an outlier
        return low, high
    bottom = float(np.quantile(values, OUTLIERS, method="higher"))
    top = float(np.quantile(values, 1 - OUTLIERS, method="lower"))
    room = FENCE * (top - bottom)
    return (max(low, bottom - room), min(high, top + room)) if room > 0 else (low, high)


def scaled(pixels: np.ndarray, low: float, high: float) -> Image.Image:
    """Map `low` to 0 and `high` to 255."""
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("it holds values that are not numbers")
    levels = (pixels.astype(np.float32) - low) * (255 / (high - low or 1))
    image = Image.fromarray(np.rint(levels.clip(0, 255)).astype(np.uint8)).convert("RGB")
    image.info["mapped"] = "deep"
    return image


def windowed(values: np.ndarray, window: Window, function: str = "LINEAR") -> Image.Image:
    """DICOM PS3.3 C.11.2.1.2 and C.11.2.1.3. The window spans 0-255, however little of it the image uses."""
    centre, width = window
    if function == "SIGMOID":
        return scaled(np.tanh(2 * (values - centre) / width), -1, 1)
    if function == "LINEAR_EXACT":
        return scaled(values, centre - width / 2, centre + width / 2)
    if width == 1:
        return scaled(values > centre - 0.5, 0, 1)
    return scaled(values, centre - width / 2, centre + width / 2 - 1)
