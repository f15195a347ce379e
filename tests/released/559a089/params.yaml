# The project whose outputs lie in tests/released/1, in the released spellings.
profile: released
folders:
  spots: data/raw/spots
downloads: {}
phantoms:
  lesions: {subjects: 30, cases_per_subject: 1, size: 16, signal: 5, split: {val: 0.2, test: 0.4}}
cohorts:
  spots: {reader: manifest, dataset: spots, size: 16, positive: malignant, bins: {age: [60]}, max_subjects: {train: 10}}
text:
  lesions:
    reporters:
      notes: {engine: notes}
    encoder:
      weights: {model: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}
fairmoe:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      keep: [method]
      settings:
        attribute: tone
        prompts: [a calm even lesion, a red inflamed lesion]
        backbone:
          clip: ViT-B-16
          random: true
          width: 4
          shape:
            vision_cfg: {layers: 1, width: 8, head_width: 8, patch_size: 8}
            text_cfg: {layers: 1, width: 2, heads: 1, context_length: 8}
        train: {epochs: 1, batch: 8, rate: 0.01}
      arms:
        control: {}
        method: {experts: {layers: [feature_image]}}
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: method, control: control, metric: auc}]}
skewprune:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      keep: [method]
      settings:
        size: 64
        network: {family: vgg11, width: 0.01, batch_norm: true}
        train: {epochs: 2, batch: 4, optimiser: sgd, decay: steps, steps: [0.5]}
        tune: {epochs: 1, batch: 8}
      arms:
        control: {}
        method: {prune: [channels], scoring: {share: 0.25}}
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: method, control: control, metric: auc}]}
fedmme:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      keep: [method]
      settings:
        partition: {clients: 2, kind: iid, min_cases: 4}
        backbone: {name: resnet10t, width: 0.016}
        train: {epochs: 1, batch: 4}
      arms:
        control: {}
        method: {side: {kind: reports, width: 2}}
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: method, control: control, metric: auc}]}
