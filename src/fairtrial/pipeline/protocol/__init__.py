"""The record of what a project claimed, and of whether results existed at the time."""
