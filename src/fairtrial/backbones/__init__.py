"""Any image model of timm, transformers or open_clip, trained or frozen."""
