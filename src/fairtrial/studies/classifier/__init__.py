"""The plain trial of any model: probes, fine-tuning, the standard baselines, and users' own methods."""
