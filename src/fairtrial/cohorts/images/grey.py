"""From measured values to 8-bit levels."""

import numpy as np
from PIL import Image

Window = tuple[float, float]  # its centre and its width


def scaled(pixels: np.ndarray, low: float | None = None, high: float | None = None) -> Image.Image:
    """Map `low` to 0 and `high` to 255. By default they are the image's own extremes."""
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("it holds values that are not numbers")
    low, high = float(pixels.min() if low is None else low), float(pixels.max() if high is None else high)
    levels = (pixels.astype(np.float32) - low) * (255 / (high - low or 1))
    return Image.fromarray(np.rint(levels.clip(0, 255)).astype(np.uint8)).convert("RGB")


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
