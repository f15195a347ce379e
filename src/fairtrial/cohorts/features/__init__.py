"""Given embeddings, which take the place of a cohort's images."""
