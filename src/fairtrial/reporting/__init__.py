"""Figures, tables and HTML. Nothing here imports torch."""
