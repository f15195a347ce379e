"""Controlled trials for medical-imaging methods."""
