"""From the params to DVC's stages: validation, the stages' runner, and the generator of dvc.yaml."""
