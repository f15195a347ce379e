"""Carry out a run with a user's own command. This folder is in the key of such a run, in place of a study's."""
