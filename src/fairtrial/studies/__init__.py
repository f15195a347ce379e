"""One package per paper. No study imports another."""
