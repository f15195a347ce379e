"""One-shot federation between real sites: `fairtrial site` and `fairtrial combine`."""
