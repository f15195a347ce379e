"""Downloads of public data sets, and the checksums of raw files."""
