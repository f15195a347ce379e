"""What a Fair-MoE run tells a report. This is no part of its key."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fairtrial.training.description import Description, Reference, named, of_training

if TYPE_CHECKING:
    from fairtrial.studies.fairmoe.settings import FairMoe

PAPER = Reference(
    "fairmoe2025",
    "mixtures of experts",
    "",
    "Fair-MoE: fairness-oriented mixture of experts in vision-language models",
    "arXiv:2502.06094",
    2025,
)


def describe(arm: "FairMoe", image_size: int, about: Mapping[str, Any]) -> Description:
    description, backbone = of_training(arm), arm.backbone
    description.references.append(PAPER)
    description.losses.append("contrastive")
    description.reservations += _reservations(about)
    description.setup["model"] = _model_name(arm)
    if arm.objective == "contrastive" and arm.trains():
        description.setup["trained"] = "the last layers" if backbone.frozen_trunk else "every layer"
    if arm.converges():
        description.setup.pop("budget", None)  # it has no epochs, which is part of that method
        description.methods = ["A logistic regression on the untuned image features was fitted to convergence."]
        if arm.train.balance != "none":
            description.methods.append(f"Its cases were balanced by {arm.train.balance.replace('_', ' and ')}.")
    description.methods[:0] = _model_sentences(arm)
    if backbone.image and backbone.text:
        towers = f"{backbone.image.model} and {backbone.text.model}"
        description.stand_ins.append(f"{towers} as the towers, in place of CLIP")
    elif backbone.random:
        description.stand_ins.append("a CLIP with random weights, in place of OpenAI's pretrained one")
    if backbone.frozen_trunk:
        description.stand_ins.append("only the layers after the last attention are trained")
    return description


def _model_name(arm: "FairMoe") -> str:
    backbone = arm.backbone
    if backbone.image and backbone.text:
        return f"a pair of {backbone.image.model} and {backbone.text.model}"
    weights = backbone.checkpoint.model if backbone.checkpoint else backbone.pretrained or "random"
    return f"CLIP {backbone.clip}{' in a changed shape' if backbone.shape else ''} (weights: {weights})"


def _model_sentences(arm: "FairMoe") -> Iterator[str]:
    backbone, experts = arm.backbone, arm.experts
    yield f"Its network was {_model_name(arm)}."
    if arm.objective != "linear_probe":
        yield f"An image was scored against the prompts {', '.join(map(repr, arm.prompts))}."
    if arm.objective != "contrastive" or not arm.trains():
        return
    part = "The layers after the last attention were" if backbone.frozen_trunk else "All layers were"
    yield f"{part} trained to match each image with its {'note' if arm.text == 'notes' else 'class prompt'}."
    groups = f"the {'shuffled ' if arm.shuffle_groups else ''}groups of {named(arm.attribute)}"
    if experts.layers:
        kind = "dense layers in the experts' place" if experts.dense else "mixtures of experts"
        yield f"It had {kind} ({', '.join(experts.layers).replace('_', ' ')})."
    if arm.sinkhorn.weight:
        yield f"A Sinkhorn term of weight {arm.sinkhorn.weight:g} drew together the similarities of {groups}."
    if arm.variance_layers():
        yield f"A term of weight {arm.variance.weight:g} drew together the gates' variances in {groups}."


def _reservations(about: Mapping[str, Any]) -> Iterator[str]:
    from fairtrial.studies.fairmoe.settings import LEAST_GRADIENT, LEAST_REACH

    for term in about.get("idle_terms", []):
        yield f"the {term} loss stayed under {LEAST_GRADIENT:.1%} of the gradient"
    for layer in about.get("idle_layers", []):
        yield f"under {LEAST_REACH:.0%} of the pooled tokens reached an expert of {layer}"
