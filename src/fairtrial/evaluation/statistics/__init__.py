"""Metrics, their resampling, and the one procedure of inference."""
