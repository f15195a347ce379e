# A probe, LoRA and full fine-tuning on blood cells, each with its mode's default rates. See docs/models.md.
# Use it as the params.yaml of a project from `fairtrial init`, with bloodmnist.npz in data/raw/bloodmnist.
profile: lora
folders:
  bloodmnist: data/raw/bloodmnist
cohorts:
  blood:
    reader: medmnist
    dataset: bloodmnist
    name: bloodmnist
    image_size: 28
    max_subjects: {train: 1000, val: 200, test: 1500}
classifier:
  modes:
    cohort: blood
    train:
      seeds: [0, 1, 2]
      save_weights: [probe, lora, full]
      settings:
        backbone: {model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, revision: 7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106}
        image_size: 64
      arms:
        probe: {}
        lora: {mode: lora, train: {epochs: 5}}
        full: {mode: full, train: {epochs: 5}}
    judge:
      attributes: []
      metrics: [balanced_accuracy, auc]
      compare: ["full:probe"]
      claims:
        lora_beats_a_probe:
          statement: LoRA has a higher balanced accuracy than a probe
          comparisons:
            - {arm: lora, control: probe, metric: balanced_accuracy, margin: 0.02}
        lora_matches_full:
          statement: LoRA loses under 0.02 of balanced accuracy against full fine-tuning
          comparisons:
            - {arm: lora, control: full, metric: balanced_accuracy, expect: no_worse, margin: 0.02}
