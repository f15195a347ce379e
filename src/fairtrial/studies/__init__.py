"""One folder for each study, and their registry. No study imports another."""
