"""Why a Fair-MoE arm cannot run, and other advice. This is no part of a run's key."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairtrial.training.checks import CohortFacts, ModelInput

if TYPE_CHECKING:
    from fairtrial.studies.fairmoe.settings import FairMoe


TO_SAVE_MEMORY = (
    "turn on `backbone.gradient_checkpointing`, set `train.precision: bfloat16`, or lower `train.batch_size`"
)


def problems(arm: "FairMoe", cohort: CohortFacts) -> Iterator[str]:
    if cohort.classes and len(arm.prompts) != len(cohort.classes):
        yield f"give a prompt for each of {', '.join(cohort.classes)}"
    if cohort.has_notes is False and arm.text == "notes" and arm.objective == "contrastive":
        yield "the cohort has no text to pair its images with: supply notes, or set `text: prompts`"


def unknown_activation(arm: "FairMoe") -> Iterator[str]:
    from fairtrial.studies.fairmoe.backbones import quick_gelu

    backbone = arm.backbone
    if backbone.clip and backbone.checkpoint and quick_gelu(backbone) is None:
        yield (
            f"{backbone.checkpoint.model} has no open_clip_config.json to name its activation, so GELU is used. "
            "Set `backbone.activation`: quick_gelu for OpenAI's weights and those tuned from them, or else gelu."
        )


def advice(arm: "FairMoe") -> Iterator[str]:
    from fairtrial.studies.fairmoe.backbones import open_clip_entry

    backbone = arm.backbone
    yield from unknown_activation(arm)
    if backbone.pretrained and (repository := open_clip_entry(backbone)[1].get("hf_hub")):
        yield (
            f"The weights '{backbone.pretrained}' can change under their name, which DVC would not see. "
            f"In place of `pretrained`, give `checkpoint` with the `model` {repository.rstrip('/')} and a `revision`."
        )


def model_inputs(arm: "FairMoe", size: int) -> Iterator[ModelInput]:
    from fairtrial.models.libraries import library_of
    from fairtrial.models.settings import Pretrained
    from fairtrial.studies.fairmoe.backbones import normalisation, open_clip_entry

    backbone = arm.backbone
    if backbone.image:
        name, own = backbone.image.model, library_of(Pretrained(**dict(backbone.image))).own_size()
    else:
        vision = open_clip_entry(backbone)[0]["vision_cfg"]
        name, own = str(backbone.clip), None if backbone.random else vision.get("image_size")
    yield ModelInput(name, size, str(normalisation(backbone)), own)
