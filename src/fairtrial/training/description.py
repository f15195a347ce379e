"""What a run tells a report of itself. This is no part of its key, and imports no numerical library."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from fairtrial.config.errors import counted, joined
from fairtrial.config.remarks import marked

if TYPE_CHECKING:
    from fairtrial.training.augment import Augment
    from fairtrial.training.script_settings import Script
    from fairtrial.training.settings import Arm, Schedule


class Reference(NamedTuple):
    """A work that a manuscript cites."""

    key: str
    phrase: str  # a regular expression. The work is cited where it first matches
    authors: str  # as BibTeX lists them
    title: str
    journal: str
    year: int
    volume: str = ""
    pages: str = ""


@dataclass
class Description:
    """What a run did. It is saved in runs.json, and a report prints it as it is."""

    methods: list[str] = field(default_factory=list)  # sentences for a methods paragraph
    stand_ins: list[str] = field(default_factory=list)  # where its models are not those of the study's paper
    # The learning curve: the names of its loss in the history, and how the names of its parts begin, in their order.
    losses: list[str] = field(default_factory=lambda: ["loss"])
    phases: list[str] = field(default_factory=lambda: ["train"])
    # What arms share in a fair trial, such as their model and image size. A difference is shown beside the verdict.
    setup: dict[str, str] = field(default_factory=dict)
    # Why the run is no test of its method, such as a loss term that never acted. Claims on such an arm stay open.
    reservations: list[str] = field(default_factory=list)
    operating_point: str = "the class with the highest score"  # how scores became a prediction
    references: list[Reference] = field(default_factory=list)  # of the study's methods. JSON makes each a list


def threshold_in_words(threshold: Mapping[Any, float] | str | float) -> str:
    """A threshold is a target such as {"sensitivity": 0.9}, "tuned", or a number."""
    if isinstance(threshold, Mapping):
        [(metric, target)] = threshold.items()
        return f"a threshold set for a {metric} of {target:g} on validation cases"
    if threshold == "tuned":
        return "the threshold of best balanced accuracy on validation cases"
    return f"a fixed threshold of {threshold:g}"


def describe_run(kind: type["Arm"], about: Mapping[str, Any], cohort_size: int) -> Description:
    """From the settings that a run recorded, which in a sweep are those that it chose."""
    arm = kind.model_validate(about["settings"])
    size = arm.image_size or cohort_size
    if arm.script:
        description = of_script(arm.script, arm.attribute, size, about)
    else:
        description = arm.describe(size, {**about, "cohort_size": cohort_size})
    if size:  # a cohort of given features has none
        description.setup.setdefault("image size", f"{size} px")
    if isinstance(about.get("threshold"), Mapping):
        rule = threshold_in_words(arm.threshold_rule())
        for_cuts = f"the grade with the highest score and, for each cut, {rule}"
        description.operating_point = f"{rule}, for each finding" if about.get("task") == "findings" else for_cuts
    elif about.get("threshold") is not None:
        description.operating_point = threshold_in_words(arm.threshold_rule())
    if sweep := about.get("sweep"):
        description.methods.append(sweep_sentence(sweep["by"], sweep["values"]))
    if shortcut := arm.shortcut:
        group = f"{named(shortcut.attribute)} '{marked('group', shortcut.group, shortcut.attribute)}'"
        description.methods.append(
            f"Training and validation subjects were left out until {group} agreed with the class in "
            f"{shortcut.strength:.0%} of them."
        )
    return description


def named(attribute: str | None) -> str:
    return marked("attribute", attribute or "")


def sweep_sentence(by: str, values: Mapping[str, list[Any]]) -> str:
    names = {key: "the learning rate" if key == "train.lr" else f"the setting {key}" for key in values}
    tried = " and ".join(f"{names[key]} ({', '.join(map(str, own))})" for key, own in values.items())
    return f"A search over {tried} kept, in each run, the candidate of best validation {criterion(by)}."


def criterion(name: str) -> str:
    return name.replace("_", " ").replace("auc", "AUC")


def of_script(script: "Script", attribute: str | None, size: int, about: Mapping[str, Any]) -> Description:
    """Only what fairtrial handed over is known, and nothing of what the script did with it."""
    inputs = f"images of {size} px" if size else "the given features"
    known = f"labels and {named(attribute)}" if attribute else "labels"
    sentences = [f"It was the script \u201c{script.command}\u201d, whose model and budget are its own affair."]
    if script.options:
        sentences.append(f"Its options were {', '.join(f'{name}={value}' for name, value in script.options.items())}.")
    sentences.append(f"It was handed a seed, {inputs}, and the {known} of the training and validation cases alone.")
    if about.get("external_cohorts"):
        sentences.append("It scored the external cases in the same run, as further test cases.")
    setup = {"model": f"that of {script.command}", "method": "plain", "budget": "the script's own affair"}
    return Description(sentences, setup=setup)


def of_training(arm: "Arm") -> Description:
    if not arm.trains():
        return Description(["It was not trained."])
    return Description(training_sentences(arm, "Training", arm.train), setup={"budget": budget(arm.train)})


def budget(schedule: "Schedule") -> str:
    return f"{counted(schedule.epochs, 'epoch')} in batches of {schedule.batch_size}"


def training_sentences(arm: "Arm", phase: str, schedule: "Schedule") -> list[str]:
    """For the phase that `own` may take over."""
    if arm.own:
        return [
            f"{phase} was done by the function {arm.own.function}, which was handed this loop.",
            *schedule_sentences(schedule, "The loop", arm.attribute),
        ]
    return list(schedule_sentences(schedule, phase, arm.attribute))


def schedule_sentences(schedule: "Schedule", phase: str, attribute: str | None) -> Iterator[str]:
    if not schedule.epochs:
        yield f"{phase} was left out."
        return
    yield _optimizer_sentence(schedule, phase)
    cells = {
        "class": "each class",
        "group": f"each group of {named(attribute)}",
        "group_class": f"each class within each group of {named(attribute)}",
    }
    if schedule.balance != "none":
        yield f"{phase} sampled {cells[schedule.balance]} equally often."
    if schedule.group_dro:
        yield f"{phase} gave more weight to the groups of {named(attribute)} with the highest loss (GroupDRO)."
    if changes := _augmentations(schedule.augment):
        yield f"{phase} was augmented with random {joined(changes)}."


def _optimizer_sentence(schedule: "Schedule", phase: str) -> str:
    optimizer = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD"}[schedule.optimizer]
    kept = "last epoch" if schedule.select == "last" else f"epoch of best validation {criterion(schedule.select)}"
    details = [f"a learning rate of {schedule.lr:g} ({schedule.lr_schedule} schedule)"]
    details += [f"a weight decay of {schedule.weight_decay:g}"] if schedule.weight_decay else []
    details += [f"warm-up over {schedule.warmup:.0%} of the steps"] if schedule.warmup else []
    details += [f"{schedule.precision} precision"] if schedule.precision != "float32" else []
    taken = f"{counted(schedule.epochs, 'epoch')} of {optimizer} in batches of {schedule.batch_size}"
    return f"{phase} took {taken}, with {joined(details)}, and the {kept} was kept."


def _augmentations(augment: "Augment") -> list[str]:
    used = {
        "horizontal flips": augment.flip != "none",
        "vertical flips": augment.flip == "both",
        f"rotations by up to {augment.rotate:g} degrees": augment.rotate,
        f"crops to at least {augment.crop:.0%} of the area": augment.crop < 1,
        f"changes of brightness by up to {augment.brightness:.0%}": augment.brightness,
        f"changes of contrast by up to {augment.contrast:.0%}": augment.contrast,
    }
    return [words for words, applies in used.items() if applies]
