"""Advice on a classifier's arm. This is no part of a run's key."""

TO_SAVE_MEMORY = "lower `train.batch_size` or `image_size`, or train fewer `blocks`"
