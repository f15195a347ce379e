"""From raw files to cohorts: readers, splits, skin tone and phantoms. Nothing here needs torch."""
