"""Settings of cohorts: the `cohorts` and `phantoms` sections of the params."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from fairtrial.cohorts.images.preparation import Fit, Preparation
from fairtrial.config.settings import Name, Settings, Share, Unit
from fairtrial.tables.names import BlankRule, UncertainRule, column_name

Address = Annotated[str, Field(pattern=r"^https?://\S+$")]
Estimator = Literal["lightness", "masked", "bevan", "supplied"]
Copies = Literal["alike", "identical"]
Parted = Literal["drop", "keep"]
Role = Literal["image", "label", "finding", "subject", "split", "site", "text"]
RESERVED = (
    "case subject split label finding note file row image_hash arm seed condition score prediction epoch "
    "external_cohort threshold_rule"
)


def _attribute(text: str) -> str:
    name = column_name(text)
    if name in RESERVED.split() or name.startswith(("score_", "ita_")):
        raise ValueError(f"'{text}' cannot be an attribute's name: rename that column")
    return name


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from None
    return text


AttributeName = Annotated[str, AfterValidator(_attribute)]


class Shares(Settings):
    """The shares of subjects held out, stratified by class."""

    val: Share = 0.2
    test: Share = 0.2

    def shares(self) -> dict[str, float]:
        return {"test": self.test, "val": self.val}

    @model_validator(mode="after")
    def _leave_training_cases(self) -> Self:
        if self.val + self.test >= 1:
            raise ValueError("val + test must be below 1")
        return self


class Pilot(Settings):
    """Subjects on whom a design can be tried before it is fixed. No trial sees them."""

    share: Share = 0.15
    run: bool = False  # they are the validation and test cases, and of the others only the training cases stay


class Merged(Settings):
    """One class made of several of the reader's."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    of: Annotated[list[str], Field(min_length=1)]


class Column(Settings):
    """One column of a table that lies in the data set's folder and is joined by case id."""

    file: str
    key: str = "case"
    column: str


class SplitFiles(Settings):
    """Three tables in the data set's folder that list case ids."""

    train: str
    val: str
    test: str
    key: str = "image"


class Tone(Settings):
    """Apparent skin tone. The first estimator gives the attribute `tone`, each other one `tone_<estimator>`."""

    CHOICES = (({"degrees"}, {"quantile"}),)

    estimators: Annotated[list[Estimator], Field(min_length=1)] = Field(default=["lightness", "bevan"])
    degrees: float | None = None  # ITA up to this is `darker`; 41 if no quantile is given either
    quantile: Share | None = None  # of each estimator's training values
    supplied: Column | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.degrees is not None and self.quantile is not None:
            raise ValueError("give the cut as degrees or as quantile, not both")
        if ("supplied" in self.estimators) != (self.supplied is not None):
            raise ValueError("the estimator 'supplied' and the key `supplied` go together")
        return self

    def columns(self) -> dict[str, Estimator]:
        return {"tone": self.estimators[0]} | {f"tone_{name}": name for name in self.estimators[1:]}


class Join(Settings):
    """A further table in the data set's folder, whose columns are added to the manifest's rows."""

    file: str
    key: Annotated[list[str], Field(min_length=1)]  # columns that both tables have


class ReaderSettings(Preparation):
    """What the cohorts of all readers have in common."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    dataset: Name
    fit: Fit = "crop"  # as the papers do
    copies: Copies = "identical"  # which images are one subject: the same pixels, or also those that were edited
    parted_subjects: Parted = "keep"  # where a given split parts a subject: drop leaves it in its last split alone
    seed: int = 0
    split: Shares = Shares()
    official_split: bool = False  # keep the publisher's splits; `split` then only supplies a missing one
    split_files: SplitFiles | None = None
    max_subjects: dict[Literal["train", "val", "test"], PositiveInt] = Field(default={})
    pilot: Pilot | None = None
    missing_images: Literal["error", "skip"] = "error"
    unreadable_images: Literal["error", "skip"] = "error"
    # With two classes the last is positive. A list, because DVC does not see a mapping's order change.
    classes: list[Merged] = Field(default=[])
    # The classes are ordered grades: true for the order of their numbers or of `classes`, or a list from the lowest.
    ordinal: bool | Annotated[list[str], Field(min_length=3)] = False
    cut: str | list[str] = Field(default=[])  # grades. Each gives a finding, "this grade or more", from the same model
    bins: dict[AttributeName, Annotated[list[float], Field(min_length=1)]] = Field(default={})
    tone: Tone | None = None
    notes: Column | None = None

    def task(self) -> str:
        return "grades" if self.ordinal else "classes"

    def cuts(self) -> list[str]:
        return [self.cut] if isinstance(self.cut, str) else self.cut

    def feature_names(self) -> list[str]:
        """Of the given features that take the place of images."""
        return []

    def recorded(self) -> list[str]:
        """The attributes that the reader supplies."""
        return []

    def numeric(self) -> list[str]:
        return [name for name in self.recorded() if name == "age"]

    def tone_estimators(self) -> list[str]:
        """Those that look at the images."""
        return [name for name in self.tone.estimators if name != "supplied"] if self.tone else []

    def attribute_names(self) -> list[str]:
        return [*self.recorded(), *(self.tone.columns() if self.tone else [])]

    def grouped(self) -> list[str]:
        """The attributes that have groups: a number needs bins."""
        return [name for name in self.attribute_names() if name not in self.numeric() or name in self.bins]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.official_split and self.split_files:
            raise ValueError("official_split and split_files exclude each other")
        if len(self.classes) == 1 or len({merged.name for merged in self.classes}) < len(self.classes):
            raise ValueError("classes: give two or more, with different names")
        if self.cuts() and not self.ordinal:
            raise ValueError("a `cut` is for ordered grades, so it needs `ordinal`")
        if wrong := [name for name in self.bins if name not in self.numeric()]:
            raise ValueError(f"bins: this data set records no number called {wrong[0]}")
        if len(set(self.attribute_names())) < len(self.attribute_names()):
            raise ValueError(f"an attribute is named twice: {', '.join(self.attribute_names())}")
        return self


class WithPositive(ReaderSettings):
    # The finding, or several classes that together are. Of more than two classes, it stands against the rest.
    # With `findings`, it picks some of those.
    positive: str | Annotated[list[str], Field(min_length=1)] | None = None

    def positives(self) -> list[str]:
        return [self.positive] if isinstance(self.positive, str) else self.positive or []

    @model_validator(mode="after")
    def _one_way_to_merge(self) -> Self:
        if self.positive is not None and self.classes:
            raise ValueError("give `positive` or `classes`, not both; of two `classes`, the last is positive")
        if self.positive is not None and self.ordinal:
            raise ValueError("`positive` would merge the grades into two classes: with `ordinal`, give a `cut`")
        return self


class Medmnist(WithPositive):
    reader: Literal["medmnist"]
    name: str  # such as bloodmnist
    resolution: Literal[28, 64, 128, 224] = 28
    official_split: bool = True
    lesion_index: str | None = None  # DermaMNIST: a table of split, index and image id

    def recorded(self) -> list[str]:
        return ["sex", "age"] if self.lesion_index else []


class Isic(ReaderSettings):
    reader: Literal["isic2019"]

    def recorded(self) -> list[str]:
        return ["sex", "age", "source"]


class Milk(ReaderSettings):
    reader: Literal["milk10k"]
    image_type: Literal["dermoscopic", "clinical"] = "dermoscopic"

    def recorded(self) -> list[str]:
        return ["skin", "skin_tone", "diagnosis", "sex", "age"]


class Odir(ReaderSettings):
    reader: Literal["odir5k"]
    label: Literal["glaucoma", "retinopathy"] = "glaucoma"  # against all other eyes; or against normal ones

    def recorded(self) -> list[str]:
        return ["sex", "age"]


class Fairvlmed(ReaderSettings):
    reader: Literal["fairvlmed"]
    official_split: bool = True
    text: Literal["summary", "note"] = "summary"
    codes: Literal["npz", "csv"] = "npz"  # whose attributes count where the two disagree
    drop_unknown: bool = False  # the official loader drops held-out cases with any unknown attribute

    def recorded(self) -> list[str]:
        return ["race", "gender", "ethnicity", "language", "age"]


class Rsna(ReaderSettings):
    reader: Literal["rsna"]
    label: Literal["opacity", "abnormal"] = "opacity"
    leaky_recipe: bool = False  # FedISCA's split of the table's rows, which puts images in both training and test

    def recorded(self) -> list[str]:
        return ["sex", "age", "view"]


class Fitzpatrick(ReaderSettings):
    reader: Literal["fitzpatrick17k"]
    copies: Copies = "alike"

    def recorded(self) -> list[str]:
        return ["skin", "skin_type"]


class Retinopathy(ReaderSettings):
    reader: Literal["eyepacs", "aptos"]


class OwnImages(WithPositive):
    """A user's own images."""

    fit: Fit = "pad"
    copies: Copies = "alike"
    parted_subjects: Parted = "drop"
    blank_labels: BlankRule = "error"  # what a blank label is, or a word such as unknown or NA
    uncertain_labels: UncertainRule = "class"  # what the label -1 is
    dicom_tags: dict[AttributeName, str] = Field(default={})  # attribute -> keyword, such as view: ViewPosition
    # Where no column names the subject: a DICOM keyword such as PatientID, or the part of a path that this matches.
    subject_tag: str | None = None
    subject_pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    other_ids: Literal["use", "ignore"] = "use"  # columns, tags and paths that look like ids, and that no key names

    def recorded(self) -> list[str]:
        return list(self.dicom_tags)

    def numeric(self) -> list[str]:
        return [name for name in self.recorded() if name in self.bins]


class ClassFolders(OwnImages):
    reader: Literal["folders"]
    exclude: list[str] = Field(default=[])  # patterns of paths within the folder, such as "*_mask*"


class Manifest(OwnImages):
    reader: Literal["manifest"]
    file: str = "manifest.csv"
    columns: dict[Role, str | None] = Field(default={})  # where the header differs; null: there is none
    # The images' folder or zip, from the data set's folder or absolute. Ending in /*, every folder within it.
    images: str | None = None
    # Given embeddings in place of images: name -> .npy or Parquet file, from the data set's folder or absolute.
    features: dict[Name, str] = Field(default={})
    # merge: the rows of one image are one case, if they agree. findings: each of them may name another finding.
    repeated_images: Literal["error", "merge", "findings"] = "error"
    # Several findings for each case. true: the labels are lists, or an image has a row for each finding. Or list the
    # columns, each of which says yes or no to one finding.
    findings: bool | Annotated[list[str], Field(min_length=1)] = False
    min_subjects: PositiveInt = 20  # a finding is left out unless so many subjects have it, and so many lack it
    attributes: list[AttributeName] = Field(default=[])  # further columns to keep; those under `bins` need no listing
    join: list[Join] = Field(default=[])
    encoding: str | None = None  # of the tables, if it is not UTF-8

    def task(self) -> str:
        return "findings" if self.findings else super().task()

    def finding_columns(self) -> list[str]:
        return self.findings if isinstance(self.findings, list) else []

    @model_validator(mode="after")
    def _findings_are_no_classes(self) -> Self:
        if self.findings and (given := [key for key in ("classes", "ordinal") if getattr(self, key)]):
            raise ValueError(f"`{given[0]}` is for one class for each case, so it does not go with `findings`")
        if self.finding_columns() and (given := [role for role in ("label", "finding") if self.columns.get(role)]):  # type: ignore[call-overload]
            raise ValueError(f"`findings` lists the columns of labels, so leave `{given[0]}` out of `columns`")
        if self.columns.get("finding") and not self.findings:
            raise ValueError("a column `finding` needs `findings: true`")
        if self.findings and self.blank_labels == "class":
            raise ValueError("with `findings`, a blank label is no class: `blank_labels` can be negative or skip")
        return self

    def recorded(self) -> list[str]:
        return list(dict.fromkeys([*self.attributes, *self.bins, *self.dicom_tags]))

    def feature_names(self) -> list[str]:
        return list(self.features)

    def features_elsewhere(self, dataset: Path) -> dict[str, Path]:
        """The files of features whose paths are absolute, or lead out of the data set's folder."""
        outside = {
            name: file for name, file in self.features.items() if Path(file).is_absolute() or ".." in Path(file).parts
        }
        return {name: Path(os.path.normpath(dataset.resolve() / file)) for name, file in outside.items()}

    @model_validator(mode="after")
    def _features_need_no_pixels(self) -> Self:
        given = [key for key in ("images", "window", "dicom_tags", "subject_tag") if getattr(self, key)]
        if self.features and (given := given + (["tone"] if self.tone_estimators() else [])):
            raise ValueError(f"`{given[0]}` needs images, and a cohort with `features` has none")
        return self

    def in_any_subfolder(self) -> bool:
        return Path(self.images or "").name == "*"

    def images_folder(self, dataset: Path) -> Path | None:
        """The folder that `images` names, given the data set's own."""
        if self.images is None:
            return None
        place = dataset.resolve() / self.images
        place = Path(os.path.normpath(place.parent if self.in_any_subfolder() else place))
        return place.resolve() if place.resolve().is_relative_to(dataset.resolve()) else place

    def images_elsewhere(self, dataset: Path) -> Path | None:
        """That folder, if it lies outside the data set's."""
        place = self.images_folder(dataset)
        return place if place and not place.is_relative_to(dataset.resolve()) else None


CohortSettings = Annotated[
    Medmnist | Isic | Milk | Odir | Fairvlmed | Rsna | Fitzpatrick | Retinopathy | Manifest | ClassFolders,
    Field(discriminator="reader"),
]


class Phantoms(Settings):
    """Generated lesions on skin. `tone` carries the planted bias; `sex` never has an effect."""

    subjects: Annotated[int, Field(ge=10)] = 400
    cases_per_subject: PositiveInt = 2
    classes: Annotated[int, Field(ge=2, le=4)] = 2
    image_size: Annotated[int, Field(ge=16)] = 64
    seed: int = 0
    split: Shares = Shares(val=0.15, test=0.4)
    signal: Annotated[float, Field(ge=0)] = 2.5  # distance between opposite classes, in noise SDs
    bias: Unit = 0.6  # share of the signal that darker subjects lose; at 0 no image depends on a group
    note_signal: Unit = 0.9  # share of notes that describe the true class; the rest describe a random one

    def attribute_names(self) -> list[str]:
        return ["tone", "sex"]

    grouped = attribute_names

    def task(self) -> str:
        return "classes"

    def cuts(self) -> list[str]:
        return []

    def feature_names(self) -> list[str]:
        return []


class External(Settings):
    """A cohort that trials may be tested on. All its cases are then test cases."""

    own_ids: bool = False  # it numbers its subjects apart from the other cohorts, so an equal id is no shared patient


class Download(Settings):
    """One file of a public data set, from exactly one of four kinds of source."""

    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$")]  # in the data set's folder
    url: Address | None = None
    huggingface: str | None = None  # a data set's id
    kaggle_competition: str | None = None
    kaggle_dataset: Annotated[str, Field(pattern=r"^[^/]+/[^/]+$")] | None = None
    path: str | None = (
        None  # inside the source; by default `name` on Hugging Face, and a folder of everything on Kaggle
    )
    revision: str = "main"  # on Hugging Face
    endpoint: Address | None = None  # of a mirror of Hugging Face
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    md5: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    gigabytes: PositiveFloat | None = None  # roughly, for `plan` and `check`

    @property
    def on_kaggle(self) -> bool:
        return bool(self.kaggle_competition or self.kaggle_dataset)

    @property
    def is_folder(self) -> bool:
        return self.on_kaggle and not self.path

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.url, self.huggingface, self.kaggle_competition, self.kaggle_dataset))) != 1:
            raise ValueError("give exactly one of url, huggingface, kaggle_competition and kaggle_dataset")
        if self.endpoint and self.on_kaggle:
            raise ValueError("Kaggle's client takes no `endpoint`: give a mirror's file as a `url`")
        if self.is_folder and (self.sha256 or self.md5):
            raise ValueError("a whole data set from Kaggle arrives unpacked, so leave out `sha256` and `md5`")
        return self


Downloads = Annotated[list[Download], Field(min_length=1)]
