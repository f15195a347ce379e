import cv2
import numpy as np
import pytest
from skimage.color import lab2rgb

from fairtrial.cohorts.images import tone
from fairtrial.cohorts.settings import Tone


def dermoscopy(lightness, yellowness, seed):
    """Skin of a known colour, with noise, a lesion, hair, glare and a vignette."""
    rng = np.random.default_rng(seed)
    lab = np.array([lightness, 12, yellowness]) + rng.normal(0, [1.2, 0.5, 0.5], (256, 256, 3))
    y, x = np.mgrid[:256, :256] - 128
    lab[np.hypot(y / 1.2, x) < rng.uniform(40, 70)] -= [0.45 * lightness, 0, 4]
    image = np.rint(lab2rgb(lab) * 255).astype(np.uint8)
    for _ in range(25):
        cv2.line(image, *rng.integers(256, size=(2, 2)).tolist(), (45, 35, 30), int(rng.integers(1, 3)), cv2.LINE_AA)
    cv2.circle(image, (70, 90), 8, (255, 255, 255), -1)
    return np.rint(image * np.clip((135 - np.hypot(y, x)) / 8, 0, 1)[..., None]).astype(np.uint8)


@pytest.mark.parametrize(
    ("lightness", "yellowness"), [(80, 12), (70, 17), (62, 20), (55, 22), (48, 20), (38, 18), (72, -4)]
)
def test_ita_is_within_three_degrees(lightness, yellowness):
    truth = np.degrees(np.arctan2(lightness - 50, yellowness))
    assert [tone.masked(dermoscopy(lightness, yellowness, seed)) for seed in range(3)] == pytest.approx(
        [truth] * 3, abs=3
    )


def test_bevans_estimator_takes_the_lightest_patch():
    lab = np.full((256, 256, 3), [60.0, 10, 20])
    lab[200:, 200:, 0] = 70
    assert tone.bevan(np.rint(lab2rgb(lab) * 255).astype(np.uint8)) == pytest.approx(45, abs=1)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("estimator", tone.ESTIMATORS.values())
def test_no_visible_skin_is_unknown(estimator, level):
    assert np.isnan(estimator(np.full((256, 256, 3), level, np.uint8)))


def test_plain_skin_has_no_lesion():
    image = np.rint(np.random.default_rng(0).normal([220, 180, 160], 2, (256, 256, 3))).astype(np.uint8)
    skin, lesion = tone.regions(image)
    assert skin.mean() > 0.8 and not lesion.any()


def test_the_default_follows_lightness_whatever_the_hue_and_backdrop():
    estimate = tone.ESTIMATORS[Tone().estimators[0]]
    for lightness in (38, 55, 72):
        images = [dermoscopy(lightness, yellowness, 0) for yellowness in (-4, 8, 20)]
        images[2][:, :100] = 225  # a grey wall beside the skin
        assert list(map(estimate, images)) == pytest.approx([np.degrees(np.arctan2(lightness - 50, 18))] * 3, abs=3)
