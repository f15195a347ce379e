"""Controlled trials for medical-imaging methods."""

from fairtrial import forwarding

forwarding.install()
