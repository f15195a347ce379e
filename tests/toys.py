"""One small arm of each study that uses as much of it as possible, for tests that span the studies."""

import numpy as np

from fairtrial.storage.text_files import Vectors
from fairtrial.studies.classifier.study import STUDY as CLASSIFIER
from fairtrial.studies.fairmoe.study import STUDY as FAIRMOE
from fairtrial.studies.fedmme.study import study
from fairtrial.studies.skewprune.study import STUDY as SKEWPRUNE

SCHEDULE = {"epochs": 3, "batch_size": 20, "lr_schedule": "cosine", "augment": {"flip": "both", "rotate": 20}}
TOWERS = {
    "vision_cfg": {"layers": 2, "width": 16, "head_width": 8},
    "text_cfg": {"layers": 2, "width": 16, "heads": 2, "context_length": 12},
}
ARMS = {
    "classifier": {
        "attribute": "tone",
        "backbone": {"model": "test_resnet", "pretrained": False},
        "image_size": 32,
        "mode": "full",
        "train": SCHEDULE,
    },
    "fairmoe": {
        "attribute": "tone",
        "prompts": ["a calm even lesion", "a red inflamed lesion"],
        "backbone": {"clip": "ViT-B-16", "random": True, "shape": TOWERS, "width": 16},
        "experts": {"layers": ["embedding_image", "embedding_text", "feature_image"], "num_experts": 4},
        "sinkhorn": {"weight": 0.1},
        "variance": {"weight": 100},
        "group_batch_size": 8,
        "epoch_scores": True,
        "train": SCHEDULE | {"select": "auc"},
    },
    "skewprune": {
        "attribute": "tone",
        "network": {"family": "vgg11", "width": 0.0625, "batch_norm": True},
        "prune": ["channels"],
        "scoring": {"ratio": 0.25},
        "train": SCHEDULE,
        "finetune": SCHEDULE | {"group_dro": 0.1},
    },
    "fedmme": {
        "image_size": 16,
        "partition": {"clients": 2, "alpha": 1.0},
        "backbone": {"name": "resnet10t", "width": 0.125},
        "train": SCHEDULE,
        "dafl": {"epochs": 3, "steps": 2, "batch_size": 8, "latent_dim": 8, "channels": 8},
        "dense": {"epochs": 3, "steps": 2, "batch_size": 8, "latent_dim": 8, "channels": 8},
        "fedisca": {"epochs": 3, "steps": 2, "batch_size": 8},
    },
}
DINO = {"model": "facebook/dinov2-small", "revision": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
PROBE = {"mode": "probe", "train": {"augment": {"flip": "none", "rotate": 0}}}
FROZEN = {"model": {"model": "test_resnet", "pretrained": False}, "image_size": 32}
VIT = {"family": "vit", "width": 8, "depth": 2, "heads": 2}
# Changes to `ARMS` that reach each method of a study. None needs pretrained weights.
METHODS = {
    "classifier": {
        **{name: {"method": name} for name in ("plain", "balance_cells", "group_dro", "dfr", "adversarial")},
        "blocks": {"mode": "blocks", "blocks": 1, "method": "balance_classes"},
        "probe": PROBE | {"backbone": {"precision": "bfloat16"}},
        "probe_dfr": PROBE | {"method": "dfr"},
        "moments": PROBE | {"method": "moments"},
        "probe_dro": PROBE | {"method": "group_dro"},
    },
    "fairmoe": {
        "fairmoe": {},
        "dense": {"experts": {"dense": True}, "variance": {"weight": 0}, "shuffle_groups": True},
        "frozen": {
            "backbone": {"frozen_trunk": True, "precision": "bfloat16"},
            "experts": {"drop": "random"},
            "train": PROBE["train"],
        },
        **{
            name: {"objective": name, "experts": {"layers": []}, "sinkhorn": {"weight": 0}, "variance": {"weight": 0}}
            | {"epoch_scores": False, "train": PROBE["train"]}
            for name in ("zero_shot", "linear_probe")
        },
    },
    "skewprune": {
        "skewness": {"mechanism_cases": 8},
        **{rule: {"rule": rule} for rule in ("random", "magnitude", "activation", "highest_skew", "snnl")},
        "vit": {"network": VIT, "prune": ["patches", "heads"], "mechanism_cases": 8},
        "scp": {"method": "scp", "prune": []},
        "fairprune": {"method": "fairprune", "prune": [], "fairprune": {"cases": 4}},
    },
    "fedmme": {
        "fedmme": {"side": {"kind": "reports"}},
        "centred": {"side": {"kind": "reports", "centred": True}, "class_weights": "pooled"},
        "text_only": {"side": {"kind": "random"}, "vision": False},
        **{name: {"method": name, **FROZEN} for name in ("moments", "head_vote", "head_average", "pooled_head")},
        "rounds": {"method": "fedavg", "rounds": 3},
        **{name: {"method": name} for name in ("vote", "fedavg", "pooled", "single", "majority")},
        **{name: {"method": name} for name in ("dafl", "dense", "fedisca")},
    },
}


def note_vectors(cohort):
    index = cohort.cases.note.factorize()[0] + 1
    distinct = np.random.default_rng(0).normal(size=(index.max() + 1, 12)).astype(np.float32)
    return {"notes": Vectors(distinct, index, [""] * len(distinct))}


def toy_study(name, cohort):
    return {
        "classifier": CLASSIFIER,
        "fairmoe": FAIRMOE,
        "skewprune": SKEWPRUNE,
        "fedmme": study(note_vectors(cohort)),
    }[name]
