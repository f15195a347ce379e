"""What `check` says of the images that each model is given."""

from collections.abc import Iterator
from contextlib import suppress

from fairtrial.config.errors import UserError
from fairtrial.config.settings import sections_in
from fairtrial.models.libraries import library_of
from fairtrial.models.normalisation import stated
from fairtrial.models.settings import ImageWeights, Pretrained
from fairtrial.models.starting import statistics_for
from fairtrial.pipeline.validation import Project
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.studies.skewprune.settings import Vit
from fairtrial.training.pixels import IMAGENET, SYMMETRIC
from fairtrial.training.settings import Arm


def lines(project: Project) -> Iterator[str]:
    for (study, trial), (declared, _) in project.trials.items():
        # A cohort of given features has no images.
        if declared.cohort not in project.cohorts or not (stored := project.facts(declared.cohort).image_size):
            continue
        enlarged: dict[int, dict[str, None]] = {}
        for planned in project.trials[study, trial][1]:
            for arm in planned.candidates.values():
                size = arm.image_size or stored
                encoders = list(_encoders(arm, size))
                with suppress(UserError):  # trying the model has named the problem
                    yield from (_of_encoder(encoder, side) for encoder, side in encoders)
                    if isinstance(arm, FairMoe):
                        yield _of_towers(arm, size)
                    yield from _of_own_network(arm, size)
                if (largest := max([size, *(side for _, side in encoders)])) > stored:
                    enlarged.setdefault(largest, {})[planned.arm] = None
        for size, arms in enlarged.items():
            yield (
                f"{study}.{trial}: images are enlarged from {stored} px to {size} px for {', '.join(arms)}, which adds "
                f"no detail. If the originals are larger, raise `image_size` of the cohort {declared.cohort}."
            )


def _encoders(arm: Arm, size: int) -> Iterator[tuple[Pretrained, int]]:
    if isinstance(arm, FedMme):
        if arm.frozen:
            yield arm.frozen, size
        if arm.side.encoder and arm.side.kind == "image_encoder":
            yield arm.side.encoder, arm.side.encoder_size
    else:
        yield from ((value, size) for _, value in arm if isinstance(value, Pretrained))


def _of_encoder(settings: Pretrained, size: int) -> str:
    library = library_of(settings)
    line = _line(settings.model, size, library.own_size(), str(library.normalisation()))
    return line + " With `legacy`, it is not checked that all its weights are loaded." * settings.legacy


def _of_towers(arm: FairMoe, size: int) -> str:
    from fairtrial.studies.fairmoe import backbones

    backbone = arm.backbone
    if backbone.image:
        name, own = backbone.image.model, library_of(Pretrained(**dict(backbone.image))).own_size()
    else:
        vision = backbones.open_clip_entry(backbone)[0]["vision_cfg"]
        name, own = str(backbone.clip), None if backbone.random else vision.get("image_size")
    return _line(name, size, own, str(backbones.normalisation(backbone)))


def _of_own_network(arm: Arm, size: int) -> Iterator[str]:
    """Of one that a study builds, if it starts from given weights."""
    for part in sections_in(arm):
        if isinstance(weights := getattr(part, "weights", None), ImageWeights):
            statistics = statistics_for(weights, SYMMETRIC if isinstance(part, Vit) else IMAGENET)
            yield _line(weights.model, size, None, str(stated(*statistics)))


def _line(model: str, size: int, own: int | None, normalisation: str) -> str:
    made_for = "" if own is None else ", its own size" if own == size else f" (its own size is {own} px)"
    return f"{model} gets images of {size} px{made_for}: {normalisation}."
