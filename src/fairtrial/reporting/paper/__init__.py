"""What goes into a manuscript: its prose, tables, figures, model cards and checklists."""
