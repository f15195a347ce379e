import gc

import pytest
from running import GIT_AUTHOR

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms

# These start first, so that no worker is left with one of them at the end.
LONGEST = (
    "test_pipeline",
    "test_privacy",
    "test_staleness",
    "test_guides",
    "test_tutorial",
    "test_pretend_gpu",
    "test_classifier",
    "test_new_study",
    "test_commands",
    "test_new",
    "test_experiments",
    "test_projects",
    "test_calibration",
    "test_workers",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))


def pytest_collection_finish():
    gc.freeze()  # so that no collection of garbage searches the imported libraries again


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("FAIRTRIAL_DEVICE", "cpu")
    for name, value in GIT_AUTHOR.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "1")  # the other core runs other tests
    monkeypatch.delenv("FAIRTRIAL_ENDPOINT", raising=False)


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    generate(Phantoms(subjects=60, image_size=64, signal=5, split={"val": 0.25, "test": 0.25}), folder)
    return Cohort.read(folder)
