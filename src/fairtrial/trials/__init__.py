"""A trial as runs: their rows, keys and workers, and the outputs that they add up to."""
