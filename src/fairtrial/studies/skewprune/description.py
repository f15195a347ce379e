"""What a SkewPrune run tells a report. This is no part of its key."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairtrial.config.errors import counted
from fairtrial.training.description import Description, Reference, named, schedule_sentences, training_sentences

if TYPE_CHECKING:
    from fairtrial.studies.skewprune.settings import NetworkSettings, SkewPrune

UNITS = {"channels": "channels", "patches": "channels of the patch embedding", "heads": "attention heads"}
CONTROLS = {
    "random": "chosen at random",
    "magnitude": "those with the smallest weights",
    "activation": "those with the lowest mean activation",
    "highest_skew": "those with the highest skewness",
    "snnl": "those that best separate the groups",
}
PAPERS = (
    Reference(
        "paxton2025",
        "skewness",
        "Paxton and Aslansefat and Thakker and Papadopoulos and Maslekar",
        "Enhancing fairness in skin lesion classification for medical diagnosis using prune learning",
        "arXiv:2509.00745",
        2025,
    ),
    Reference(
        "wu2022",
        "FairPrune(?= set)",
        "Wu, Y. and Zeng, D. and Xu, X. and Shi, Y. and Hu, J.",
        "FairPrune: achieving fairness through pruning for dermatological disease diagnosis",
        "arXiv:2203.02110",
        2022,
    ),
)


def describe(arm: "SkewPrune", image_size: int, about: Mapping[str, Any]) -> Description:
    network = arm.network
    pretrained = network.pretrained if network.family == "vgg11" else network.weights is not None
    model = f"{_in_words(network)}, {'pretrained' if pretrained else 'with random initial weights'}"
    sentences = [
        f"Its network was {model}.",
        *schedule_sentences(arm.train, "Training", arm.attribute),
        _pruning(arm, removed=bool(about.get("kept"))),
        *(training_sentences(arm, "Fine-tuning", arm.finetune) if arm.trains() else ["It was not fine-tuned."]),
    ]
    if arm.freeze_embedding and arm.trains():
        sentences.append("The patch embedding stayed fixed during fine-tuning.")
    description = Description(sentences, phases=["train", "tune"], setup={"model": model})
    description.references += PAPERS
    for phase, schedule in (("training", arm.train), ("fine-tuning", arm.finetune)):
        description.setup[phase] = counted(schedule.epochs, "epoch")
    if network.family == "resnet" or not pretrained or image_size != 224:
        start = "pretrained" if pretrained else "from scratch"
        description.stand_ins.append(
            f"{network.family} ({start}, {image_size} px), in place of full-size VGG11 or ViT-B/16"
        )
    return description


def _pruning(arm: "SkewPrune", *, removed: bool) -> str:
    if arm.method == "fairprune":
        return f"FairPrune set {arm.fairprune.ratio:.0%} of the weights to zero, by groups of {named(arm.attribute)}."
    if not removed:
        return "The rule selected no unit, so nothing was pruned." if arm.prune else "Nothing was pruned."
    if arm.method == "scp":
        groups = f"the groups of {named(arm.attribute)}"
        return f"SCP-FairPrune removed the last layer's channels that best separate {groups}."
    units, share = " and ".join(UNITS[kind] for kind in arm.prune), arm.scoring.ratio
    units += " of the last layer" if arm.scoring.layers == "last" else ""
    if arm.rule != "skewness":
        count = f"{share:.0%} of the {units}" if share is not None else f"as many {units} as SkewPrune's rule selects"
        return f"Pruning removed {count}, {CONTROLS[arm.rule]}."
    if share is None:
        return f"Pruning removed the {units} whose maps had a median skewness of at most 0 on validation images."
    return f"Pruning removed the {share:.0%} of the {units} whose maps had the lowest skewness on validation images."


def _in_words(network: "NetworkSettings") -> str:
    if network.family == "vgg11":
        return "VGG11" + (f" at width {network.width:g}" if network.width != 1 else "")
    if network.weights:
        return network.weights.model
    if network.family == "resnet":
        return network.name
    return f"a vision transformer of width {network.width} and depth {network.depth}"
