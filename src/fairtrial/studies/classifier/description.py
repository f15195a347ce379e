"""What a classifier's run tells a report. This is no part of its key."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairtrial.config.errors import counted
from fairtrial.models.moments.description import moments_sentences
from fairtrial.training.description import Description, budget, named, training_sentences

if TYPE_CHECKING:
    from fairtrial.studies.classifier.settings import Classifier

METHODS = {
    "plain": "It minimised cross-entropy.",
    "balance_classes": "Its loss gave equal weight to each class.",
    "balance_cells": "Its loss gave equal weight to each class within each group of {attribute}.",
    "group_dro": "It minimised the loss of the worst class within a group of {attribute} (GroupDRO).",
    "dfr": "Its last layer was fitted anew, with each class within each group of {attribute} counting equally (DFR).",
    "adversarial": "It was trained against an adversary that tried to read {attribute} from it, given the class.",
    "moments": "",  # its settings say what it does
}
FINDINGS = (
    "One model learnt all findings, each as two classes of its own. Their losses were summed, without those of unknown "
    "labels."
)


def describe(arm: "Classifier", image_size: int, about: Mapping[str, Any]) -> Description:
    setup = {"model": _model_name(arm, about), "trained": _trained_part(arm, about), "budget": _budget(arm)}
    sentences = [f"Its network was {setup['model']}, of which {setup['trained']} was trained."]
    if arm.features:
        sentences = [f"It trained a head on {setup['model']}."]
    if about.get("revision") and about["backbone_used"]:
        sentences.append(f"The pretrained weights were those of revision {about['revision']}.")
    if about.get("task") == "findings":
        sentences.append(FINDINGS)
    options = ", ".join(f"{name}={value}" for name, value in arm.options.items())
    weighting = ["" if arm.train.balance == "none" else "balanced", "GroupDRO" if arm.train.group_dro else ""]
    setup["method"] = ", ".join(filter(None, [arm.own.function if arm.own else arm.method, *weighting, options]))
    if not arm.own:
        told = {"method": arm.method, "attribute": named(arm.attribute)}
        sentences += filter(None, [METHODS.get(arm.method, "It was trained by the method {method}.").format(**told)])
    sentences += [f"The method's options were {options}."] if options else []
    if arm.method == "moments":
        sentences += moments_sentences(arm.moments, arm.attribute)
    elif arm.solved:
        chosen = "an L2 penalty chosen on validation cases" if arm.penalty is None else "a fixed L2 penalty"
        sentences.append(f"The head was a logistic regression, fitted to convergence with {chosen}.")
    else:
        sentences += training_sentences(arm, "Training", arm.train)
        if arm.frozen and "penalised" in about:
            setup["L2 penalty on the head"] = "a probe's" if about["penalised"] else "none"
            sentences += ["The head had the L2 penalty of a probe."] if about["penalised"] else []
    if about.get("backbone_lr"):
        sentences.append(f"The backbone's learning rate was {about['backbone_lr']:g}.")
    return Description(sentences, setup=setup)


def _model_name(arm: "Classifier", about: Mapping[str, Any]) -> str:
    if arm.features:
        return f"the given features {arm.features}"
    if arm.backbone is None or not about["backbone_used"]:
        return f"the network of {arm.method}"
    return arm.backbone.model + ("" if arm.backbone.pretrained else " with random weights")


def _trained_part(arm: "Classifier", about: Mapping[str, Any]) -> str:
    if arm.features:
        return "the head"
    if arm.backbone is None or not about["backbone_used"] or arm.mode == "full":
        return "every layer"
    if arm.mode == "lora":
        return f"the head with adapters of rank {arm.lora.rank} (LoRA)"
    return "the head" if arm.frozen else f"the head with the last {counted(arm.blocks, 'block')}"


def _budget(arm: "Classifier") -> str:
    return "fitted to convergence" if arm.solved else budget(arm.train)
