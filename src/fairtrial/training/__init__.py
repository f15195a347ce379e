"""The one training loop, and the executor that turns a trial into stored runs."""
