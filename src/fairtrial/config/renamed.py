"""The keys that stored files of format 1 spell otherwise. Each section is given by its path within the settings."""

_OPTIMIZER = {"optimiser": "optimizer", "rate": "lr", "decay": "lr_schedule", "steps": "milestones"}
_SCHEDULE = _OPTIMIZER | {"batch": "batch_size"}
_DISTILLATION = {"batch": "batch_size", "noise": "latent_dim", "rate": "lr"}

COHORT = {"": {"size": "image_size"}}
REPORTER = {"": {"dtype": "precision"}}
ARM = {
    "": {"size": "image_size", "tune": "finetune", "group_batch": "group_batch_size"},
    "train": _SCHEDULE,
    "finetune": _SCHEDULE,
    "backbone": {"tokens": "max_tokens", "scale": "logit_scale", "recompute": "gradient_checkpointing"},
    "experts": {"count": "num_experts", "top": "top_k", "capacity": "capacity_factor"},
    "network": {"patch": "patch_size"},
    "scoring": {"share": "ratio"},
    "scp": {"batch": "batch_size"},
    "dafl": _DISTILLATION,
    "dense": _DISTILLATION,
    "fedisca": _DISTILLATION,
    "dafl.student": _OPTIMIZER,
    "dense.student": _OPTIMIZER,
    "fedisca.student": _OPTIMIZER,
}
TRAIN = {"": {"keep": "save_weights", "keep_all_seeds": "save_all_seeds"}}

# For the message about an unknown key.
NEW_NAMES = {old: new for kind in (REPORTER, ARM, TRAIN) for keys in kind.values() for old, new in keys.items()}
