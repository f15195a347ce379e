"""From tables of predictions to runs on one shared list of cases."""
