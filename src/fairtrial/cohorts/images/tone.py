"""Apparent skin tone as the individual typology angle, ITA = atan2(L* - 50, b*) in degrees. Higher is lighter."""

import cv2
import numpy as np

SIZE = 256  # the estimators' pixel distances are for this side
MIN_SKIN = 0.05
USUAL_YELLOWNESS = 18  # a round b* for skin. It sets the scale of the angles, and not their order
BEVAN_PATCHES = ((230, 115), (5, 115), (115, 5), (115, 230), (216, 216), (216, 20), (20, 20), (20, 216))


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """CIELAB with L* on 0-100. The input must be float: OpenCV rescales Lab for 8-bit images."""
    return cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def angle(lightness: float, yellowness: float) -> float:
    return float(np.degrees(np.arctan2(lightness - 50, yellowness)))


def regions(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the visible skin and of the lesion, for a square image of any size."""
    scale = len(rgb) / SIZE
    lightness = to_lab(rgb)[..., 0]
    grow = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(5 * scale) + 1,) * 2)

    _, parts = cv2.connectedComponents((lightness < 15).astype(np.uint8))
    edge = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    vignette = np.isin(parts, edge[edge > 0])
    field = (cv2.dilate(vignette.astype(np.uint8), grow) == 0) & (lightness <= 95)  # brighter is glare
    clear = field & ~_hair(rgb)
    if not clear.any():
        return clear, clear

    levels = np.rint(lightness * 2.55).astype(np.uint8)
    cut, _ = cv2.threshold(levels[clear], 0, 255, cv2.THRESH_BINARY + cv2.THRESH_OTSU)
    lesion = field & (levels <= cut)
    # Otsu splits even plain skin in two, so a lesion must be darker by a visible 5 units of L*.
    darker, lighter = lightness[clear & lesion], lightness[clear & ~lesion]
    if not (darker.size and lighter.size and lighter.mean() - darker.mean() >= 5):
        return clear, np.zeros_like(clear)
    return clear & (cv2.dilate((lesion & clear).astype(np.uint8), grow) == 0), lesion


def by_lightness(rgb: np.ndarray) -> float:
    """ITA at a fixed b*, since white balance moves the measured one so far that it would decide the angle.

    L* is the upper quartile of the reddish pixels: lesions, hair and shadow are darker than skin, and backdrops grey.
    """
    lightness, redness, _ = to_lab(rgb).transpose(2, 0, 1)
    skin = (redness > 3) & (lightness > 15) & (lightness < 95)
    return angle(np.percentile(lightness[skin], 75), USUAL_YELLOWNESS) if skin.mean() >= MIN_SKIN else float("nan")


def masked(rgb: np.ndarray) -> float:
    """ITA of the median skin pixel, without lesion, hair, glare and vignette. NaN if too little skin is left."""
    skin, _ = regions(rgb)
    if skin.mean() < MIN_SKIN:
        return float("nan")
    lightness, _, yellowness = np.median(to_lab(rgb)[skin], axis=0)
    return angle(lightness, yellowness)


def bevan(rgb: np.ndarray) -> float:
    """Bevan and Atapour-Abarghouei's estimator, with atan2: the lightest of eight patches near the border."""
    lab = to_lab(cv2.inpaint(rgb, _hair(rgb).astype(np.uint8), 1, cv2.INPAINT_TELEA))
    means = [lab[row : row + 20, column : column + 20].mean((0, 1)) for row, column in BEVAN_PATCHES]
    # A black or burnt-out patch is no skin.
    return max((angle(mean[0], mean[2]) for mean in means if 15 <= mean[0] <= 95), default=float("nan"))


def _hair(rgb: np.ndarray) -> np.ndarray:
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (2 * max(1, round(8 * len(rgb) / SIZE)) + 1,) * 2)
    return cv2.morphologyEx(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.MORPH_BLACKHAT, cross) > 10


ESTIMATORS = {"lightness": by_lightness, "masked": masked, "bevan": bevan}
