"""From a predictions table to estimates, comparisons and verdicts. Nothing here imports torch."""
