"""Bring what an earlier release stored to today's formats. Each reader calls this, and no other code knows of it."""

import copy
from typing import Any

from fairtrial.config import renamed

Record = dict[str, Any]
# How images were prepared before a card said so.
FIRST_PREPARATION = {"fit": "crop", "pixel_spacing": False, "clip_outliers": False, "transparent": "black"}
# The mean and SD that an arm with `prompts` gave to any `checkpoint`, and to any pair of towers.
OPENAI = {"mean": [0.48145466, 0.4578275, 0.40821073], "sd": [0.26862954, 0.26130258, 0.27577711]}
IMAGENET = {"mean": [0.485, 0.456, 0.406], "sd": [0.229, 0.224, 0.225]}


def cohort_card(card: Record, version: int) -> Record:
    if version == 1:
        # The first cards have a remark's words alone. Those before its colon were its kind.
        remarks = [[text.partition(":")[0].lower(), text] for text in card["remarks"]]
        card = {"typed_remarks": remarks} | card | {"settings": _renamed(card["settings"], renamed.COHORT)}
    if "settings" in card and not card["synthetic"]:
        card = card | {"settings": FIRST_PREPARATION | card["settings"]}
    return {"local_remarks": []} | card


def made_by(text: Record, version: int) -> Record:
    """What reports, their vectors and the models that read them say of their reporter."""
    if version == 1 and "reporter" in text:
        text = text | {"reporter": _renamed(text["reporter"], renamed.REPORTER)}
    return text


def runs_record(record: Record, version: int) -> Record:
    if version == 1:
        runs = [{"description": {}} | run | {"about": _about_1(run["about"])} for run in record["runs"]]
        record = record | {"runs": runs, "finals": []}
    return record


def model_card(card: Record, version: int) -> Record:
    if version == 1:
        card = _about_1(card)
        if "prompts" in card["settings"]:  # the first CLIP models do not say what they all did
            card = {"activation": "gelu", "unprojected": False} | card
    if version < 3:
        card = card | {"settings": _encoders_as_then(card["settings"])}
    if version < 4 and (settings := card["settings"]).get("method") == "moments":
        card = card | {"settings": settings | {"moments": settings.get("moments", {}) | {"calibrate": False}}}
    return FIRST_PREPARATION | card


def _encoders_as_then(settings: Record) -> Record:
    """An image encoder's pooling and normalisation followed from its files, which a card does not hold."""
    settings = copy.deepcopy(settings)
    backbone = settings.get("backbone") or {}
    if "prompts" in settings and (backbone.get("checkpoint") or backbone.get("image")):
        backbone |= OPENAI if backbone.get("checkpoint") else IMAGENET
    for encoder in (backbone, settings.get("model"), (settings.get("side") or {}).get("encoder")):
        if isinstance(encoder, dict) and "model" in encoder:
            encoder["legacy"] = True
    return settings


def _about_1(about: Record) -> Record:
    about = about | {"settings": _renamed(about["settings"], renamed.ARM)}
    return about | {"text": made_by(about["text"], 1)} if "text" in about else about


def _renamed(settings: Record, names: dict[str, dict[str, str]]) -> Record:
    settings = copy.deepcopy(settings)
    for path, keys in names.items():
        section = settings
        for part in filter(None, path.split(".")):
            section = section.get(part) or {}
        for old, new in keys.items():
            if old in section:
                section[new] = section.pop(old)
    return settings
