"""Copies of an image are one subject, and nothing crosses a split."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

from fairtrial.cohorts.cohort import Cohort, image_hash
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.images import copies
from fairtrial.cohorts.overlap import require_apart
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.cohorts.subjects import linked
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.evaluation.audit import audit
from fairtrial.reporting import data_card
from fairtrial.trials.folds import fold_rows


def picture(seed, side=96):
    cells = np.random.default_rng(seed).integers(30, 200, size=(12, 12, 3), dtype=np.uint8)
    return Image.fromarray(cells).resize((side, side), Image.Resampling.BICUBIC)


def fundus(seed):
    """All have one bright disc on black, and differ only in faint detail."""
    y, x = np.mgrid[-1:1:96j, -1:1:96j]
    disc = (x**2 + y**2 < 0.95) * (170 - 60 * (x**2 + y**2) + np.asarray(picture(seed).convert("F")) / 8)
    return Image.fromarray(disc.astype(np.uint8))


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


EDITS = {
    "same pixels": lambda image: image,
    "resized": lambda image: image.resize((70, 60), Image.Resampling.BILINEAR),
    "recompressed": recompressed,
    "brightened": lambda image: image.point(lambda level: 1.1 * level + 15),
    "mirrored": ImageOps.mirror,
    "flipped": ImageOps.flip,
}


@pytest.fixture
def cohort_of(tmp_path):
    def cohort_of(images, name="own", settings=None, **columns):
        (raw := tmp_path / name).mkdir()
        names = [f"{name}{number:03d}.{'bmp' if number % 2 else 'png'}" for number in range(len(images))]
        for file, image in zip(names, images, strict=True):
            (raw / file).touch() if image is None else image.save(raw / file)
        table = pd.DataFrame({"image": names, "label": np.arange(len(names)) % 2} | columns)
        table.to_csv(raw / "manifest.csv", index=False)
        values = {"reader": "manifest", "dataset": "own", "image_size": 16} | (settings or {})
        prepare(parse(CohortSettings, values, "test"), Folder(raw), tmp_path / f"{name} cohort")
        return Cohort.read(tmp_path / f"{name} cohort")

    return cohort_of


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("make", [picture, fundus])
def test_each_kind_of_copy_is_one_subject_and_look_alikes_stay_apart(cohort_of, make, edit):
    originals = [make(seed) for seed in range(40)]
    cases = cohort_of(originals + [EDITS[edit](image) for image in originals]).cases
    assert cases.subject.tolist() == cases.case[:40].tolist() * 2
    assert cases.drop_duplicates("subject").split.value_counts().to_dict() == {"train": 24, "val": 8, "test": 8}
    assert cases.groupby("subject").split.nunique().max() == 1


@pytest.mark.parametrize(("rule", "leaks"), [("alike", False), ("identical", True)])
def test_with_random_labels_a_model_that_remembers_images_is_at_chance(cohort_of, rule, leaks):
    labels = np.random.default_rng(0).integers(2, size=60).repeat(len(EDITS))
    images = [edit(picture(seed)) for seed in range(60) for edit in EDITS.values()]
    cohort = cohort_of(images, settings={"copies": rule}, label=labels)
    pixels = cohort.images[:, 2:-2].reshape(len(labels), -1).astype(float)
    alike, scores = np.corrcoef(pixels), np.zeros(len(labels))
    for rows in fold_rows(cohort, 5, 0.2, 0).values():
        scores[rows.test] = labels[rows.train[alike[np.ix_(rows.test, rows.train)].argmax(axis=1)]]
    table = pd.DataFrame({"label": labels, "score": scores, "subject": cohort.cases.subject})
    found = audit(table).estimates.query("metric == 'auc'").iloc[0]
    assert found.value == pytest.approx(roc_auc_score(labels, scores))
    assert found.low > 0.5 if leaks else found.low < 0.5 < found.high


def test_copies_join_their_patients_and_those_with_different_labels_are_named_on_no_page(cohort_of):
    images = [picture(seed) for seed in range(40)]
    images[7] = ImageOps.mirror(images[2])
    cohort = cohort_of(images, subject=[f"P{number // 2:02d}" for number in range(40)])
    assert cohort.cases.subject[[2, 3, 6, 7]].tolist() == ["P01"] * 4 and cohort.cases.subject.nunique() == 19
    assert cohort.card["local_remarks"] == ["Copies with different labels: own002.png (0) and own007.bmp (1)."]
    said = " ".join([*cohort.card["remarks"], *data_card.concerns(cohort)])
    assert "as 2 cases; 0 of them are in more than one split, and 1 have different labels" in said
    assert "own00" not in said


@pytest.mark.parametrize("placeholder", [None, Image.new("RGB", (9, 9))])
def test_empty_files_and_blank_images_join_no_patients(cohort_of, placeholder):
    images = [image for seed in range(30) for image in (picture(seed), placeholder)]
    columns = {"subject": np.arange(30).repeat(2), "label": np.arange(60) // 2 % 2}
    assert cohort_of(images, settings={"unreadable_images": "skip"}, **columns).cases.subject.nunique() == 30


def test_a_cap_keeps_copies_together(cohort_of):
    images = [edit(picture(seed)) for seed in range(30) for edit in EDITS.values()]
    cases = cohort_of(images, settings={"max_subjects": {"train": 50}}).cases
    assert len(cases) < len(images) and cases.groupby(cases.case.str[3:6].astype(int) // 6).split.nunique().max() == 1


def test_a_given_split_keeps_its_test_set_and_loses_what_would_leak(cohort_of):
    images = [picture(seed) for seed in range(30)]
    images[0] = EDITS["resized"](images[28])
    columns = {"split": ["train"] * 20 + ["val"] * 4 + ["test"] * 6, "subject": [*range(29), 21]}
    cohort = cohort_of(images, **columns)
    assert cohort.cases.case.str[3:6].astype(int).tolist() == [*range(1, 21), *range(22, 30)]
    assert list(map(image_hash, cohort.images)) == cohort.cases.image_hash.tolist()
    assert (cohort.thumbnails[0] == copies.thumbnail(images[1])).all()
    assert "2 training or validation cases were left out" in " ".join(cohort.card["remarks"])

    kept = cohort_of(images, "kept", {"parted_subjects": "keep"}, **columns)
    assert len(kept.cases) == 30 and "Leakage: 1 of 6 test cases" in " ".join(kept.card["remarks"])
    assert (data_card.parted_copies(kept, folds=False), data_card.parted_copies(kept, folds=True)) == (1, 0)
    with pytest.raises(UserError, match="every train case has its subject"):
        cohort_of(images, "all", **columns | {"subject": np.arange(30) % 10})


def test_the_card_counts_the_copies_that_folds_can_part(cohort_of):
    cohort = cohort_of([picture(seed % 29) for seed in range(30)])
    unlinked = cohort.cases.drop(columns="copy of").assign(subject=cohort.cases.case, split="test")
    assert "1 of them may be parted by folds" in data_card.concerns(replace(cohort, cases=unlinked))[0]


@pytest.mark.parametrize("edit", EDITS)
def test_an_external_cohort_may_hold_no_copy(cohort_of, edit):
    ours, images = cohort_of([fundus(seed) for seed in range(20)]), [fundus(seed) for seed in range(20, 40)]
    require_apart(ours, cohort_of(images, "other"), own_ids=False)
    with pytest.raises(UserError, match=r"1 of its images .*\nabroad020.png is own003.bmp there"):
        require_apart(ours, cohort_of([*images, EDITS[edit](fundus(3))], "abroad"), own_ids=False)


@pytest.mark.parametrize(
    ("sizes", "named"),
    [
        ([(40, 40), (60, 60)], ["size"]),
        ([(60, 40), (40, 60)], ["shape"]),
        ([(40, 40), (40, 40), (60, 50), (60, 50)], []),
    ],
)
def test_the_card_says_when_size_or_shape_alone_predicts_the_label(cohort_of, sizes, named):
    found = data_card.shortcuts(cohort_of([picture(seed).resize(sizes[seed % len(sizes)]) for seed in range(40)]))
    assert found == [
        f"Possible shortcut: the image's {name} alone predicts the label, with an AUC of 1.00." for name in named
    ]


def test_sets_of_copies_are_whole_across_the_blocks_of_the_search(monkeypatch):
    monkeypatch.setattr(copies, "BLOCK", 16)
    origins = np.random.default_rng(0).permutation(np.arange(25).repeat(4))
    edits = list(EDITS.values())
    thumbnails = np.stack([copies.thumbnail(edits[row % 6](picture(seed))) for row, seed in enumerate(origins)])
    sets = linked(pd.Series(range(100)), copies.pairs(thumbnails))
    assert (pd.factorize(sets)[0] == pd.factorize(origins)[0]).all()


def test_a_slightly_cut_copy_is_found():
    images = [*map(picture, range(20)), picture(4).crop((4, 1, 95, 93))]
    assert copies.pairs(np.stack(list(map(copies.thumbnail, images)))).tolist() == [[20, 4]]


@pytest.mark.parametrize("resampling", [Image.Resampling.NEAREST, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("cells", [2, 4, 6, 8])
def test_images_that_show_little_are_not_joined_by_chance(cells, resampling):
    patterns = np.random.default_rng(0).integers(40, 200, size=(300, cells, cells), dtype=np.uint8)
    images = [Image.fromarray(pattern).resize((24, 24), resampling) for pattern in patterns]
    assert not len(copies.pairs(np.stack(list(map(copies.thumbnail, images)))))


def test_an_external_cohort_can_say_that_its_images_only_look_alike(cohort_of):
    ours, images = cohort_of(list(map(fundus, range(20)))), list(map(fundus, range(20, 40)))
    require_apart(ours, cohort_of([*images, ImageOps.mirror(fundus(3))], "a", {"copies": "identical"}), own_ids=False)
    with pytest.raises(UserError, match="1 of its images"):
        require_apart(ours, cohort_of([*images, fundus(3)], "b", {"copies": "identical"}), own_ids=False)


@pytest.mark.parametrize("shared", ["007", "3"])
def test_an_external_cohort_may_hold_no_patient_however_the_id_is_spelt_or_merged(cohort_of, shared):
    ours = cohort_of([*map(picture, range(20)), picture(0)], subject=[*range(1, 3), *range(4, 22), 3])
    theirs = cohort_of(list(map(picture, range(20, 40))), "abroad", subject=[shared, *map(str, range(101, 120))])
    with pytest.raises(UserError, match=f"1 of its subjects .* such as {int(shared)}"):
        require_apart(ours, theirs, own_ids=False)
