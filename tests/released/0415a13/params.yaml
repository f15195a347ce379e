# The project whose outputs lie in this folder. The models in weights/ are tiny, and random.
profile: released
folders:
  spots: data/raw/spots
phantoms:
  lesions: {subjects: 30, cases_per_subject: 1, image_size: 16, signal: 5, split: {val: 0.2, test: 0.4}}
cohorts:
  spots: {reader: manifest, dataset: spots, image_size: 16, positive: malignant, bins: {age: [60]}, max_subjects: {train: 10}}
text:
  lesions:
    reporters:
      written:
        engine: transformers
        weights: {model: HuggingFaceTB/SmolVLM-256M-Instruct, revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3}
        prompt: Colour?
        max_new_tokens: 3
        tile: 64
        batch_size: 4
      notes: {engine: notes}
    encoder:
      weights: {model: ./weights/bert, revision: sha-d03983045995}
classifier:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      save_weights: [timm, transformers, tuned, worst, moments, own]
      settings:
        attribute: tone
        backbone: {model: ./weights/dino, revision: sha-03c4a5d3c2a3}
        train: {epochs: 2, batch_size: 4, lr: 0.01}
      arms:
        timm:
          image_size: 32
          backbone: {model: timm/resnet18.a1_in1k, revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf}
        transformers: {threshold: {sensitivity: 0.9}}
        tuned: {mode: full}
        worst: {method: group_dro}
        moments: {method: moments}
        own: {method: "methods.prototypes:Prototypes", options: {width: 4}}
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: timm, control: transformers, metric: auc}]}
fairmoe:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      save_weights: [method, probe]
      settings:
        attribute: tone
        prompts: [a calm even lesion, a red inflamed lesion]
        backbone:
          image: {model: ./weights/dino, revision: sha-03c4a5d3c2a3}
          text: {model: ./weights/bert, revision: sha-d03983045995}
          width: 4
          max_tokens: 8
          logit_scale: 10
          frozen_trunk: true
        scaled_scores: true
        train: {epochs: 1, batch_size: 8, lr: 0.01}
      arms:
        probe: {objective: linear_probe}
        method:
          experts: {layers: [embedding_image], num_experts: 3, top_k: 2, capacity_factor: 1.5}
          group_batch_size: 4
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: method, control: probe, metric: auc}]}
skewprune:
  lesions:
    cohort: lesions
    train:
      seeds: [0]
      save_weights: [method]
      settings:
        network: {family: vit, patch_size: 4, width: 8, depth: 1, heads: 2}
        train: {epochs: 2, batch_size: 4, optimizer: sgd, lr_schedule: steps, milestones: [0.5]}
        finetune: {epochs: 1, batch_size: 8}
      arms:
        control: {}
        method: {prune: [patches], scoring: {ratio: 0.25}}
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
      save_weights: [method, encoder, heads]
      settings:
        partition: {clients: 2, kind: iid, min_cases: 4}
        backbone: {name: resnet10t, width: 0.016}
        train: {epochs: 1, batch_size: 4}
      arms:
        method: {side: {kind: reports, reporter: written, width: 2}}
        encoder: {side: {kind: image_encoder, width: 2, encoder_size: 16, encoder: {model: ./weights/dino, revision: sha-03c4a5d3c2a3}}}
        heads: {method: head_vote, model: {model: ./weights/dino, revision: sha-03c4a5d3c2a3}}
    judge:
      resamples: 100
      attributes: []
      claims:
        gain: {statement: It gains, comparisons: [{arm: method, control: encoder, metric: auc}]}
