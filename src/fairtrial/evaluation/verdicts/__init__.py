"""From measured arms to verdicts and outcomes."""
