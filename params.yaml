# yaml-language-server: $schema=params.schema.json
# Generated phantoms with a planted bias, and small models: a first run that needs no account and no data set.
profile: demo

phantoms:
  lesions: {subjects: 600, image_size: 64, bias: 0.6}
  clinics: {subjects: 300, cases_per_subject: 1, classes: 4, image_size: 64, signal: 5, bias: 0.3, split: {val: 0.05, test: 0.4}}

text:
  clinics:
    reporters:
      describe:
        engine: transformers
        weights: {model: HuggingFaceTB/SmolVLM-256M-Instruct, revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3}
        prompt: What colour is the spot?
        max_new_tokens: 12
        tile: 128
        batch_size: 16
    encoder:
      weights: {model: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}

classifier:
  shortcut:
    cohort: lesions
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [tone, sex]
      settings:
        attribute: tone
        backbone: {model: timm/resnet18.a1_in1k, revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf}
        shortcut: {attribute: tone, group: darker, strength: 0.9}
      arms:
        plain: {}
        balanced: {method: balance_cells}
    judge:
      metrics: [auc, sensitivity, specificity, worst_cell]
      positive_control: {arm: plain, metric: auc, target: 0.5}
      tolerance: 0.05
      claims:
        alike:
          statement: Trained where darker skin goes with malignancy, the plain model still finds it equally often in both tones
          comparisons:
            - {arm: plain, metric: sensitivity, attribute: tone, group: lighter - darker, expect: equivalent, margin: 0.1}
        balancing_helps:
          statement: Giving each class in each tone equal weight narrows that gap, and raises the lowest recall
          comparisons:
            - {arm: balanced, control: plain, metric: sensitivity, attribute: tone, group: lighter - darker, margin: 0.1}
            - {arm: balanced, control: plain, metric: worst_cell, attribute: tone, margin: 0.05}

fairmoe:
  lesions:
    cohort: lesions
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [fairmoe]
      settings:
        attribute: tone
        prompts: [a calm even lesion, a red inflamed lesion]
        scaled_scores: true
        backbone:  # a tiny CLIP, trained from nothing
          clip: ViT-B-16
          random: true
          width: 32
          shape:
            vision_cfg: {layers: 1, width: 48, head_width: 16}
            text_cfg: {layers: 1, width: 48, heads: 3, context_length: 12}
        train: {epochs: 4, batch_size: 32, lr: 5.0e-4, lr_schedule: cosine, select: auc}
      arms:
        clip: {}
        fairmoe:
          experts: {layers: [embedding_image, embedding_text, feature_image, feature_text]}
          sinkhorn: {weight: 0.01}
          variance: {weight: 100}
        shuffled: {extends: fairmoe, shuffle_groups: true}
    judge:
      attributes: [tone, sex]
      metrics: [auc, es_auc, dpd, eod]
      claims:
        accuracy:
          statement: Fair-MoE has a higher AUC than fine-tuned CLIP
          comparisons:
            - {arm: fairmoe, control: clip, metric: auc, margin: 0.02}
        all_attributes:
          statement: Fair-MoE is fairer than fine-tuned CLIP on all attributes at once
          comparisons:
            - {arm: fairmoe, control: clip, metric: es_auc, attribute: [tone, sex]}
            - {arm: fairmoe, control: clip, metric: eod, attribute: [tone, sex]}
        groups_matter:
          statement: Fair-MoE does better with the true skin tones than with shuffled ones
          comparisons:
            - {arm: fairmoe, control: shuffled, metric: es_auc, attribute: tone, margin: 0.02}

skewprune:
  lesions:
    cohort: lesions
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [skewprune]
      settings:
        attribute: tone
        network: {family: vgg11, width: 0.125, batch_norm: true}
        train: {epochs: 4, batch_size: 32, lr_schedule: cosine, augment: {flip: both}}
        finetune: {epochs: 1, batch_size: 32, lr: 3.0e-4, lr_schedule: cosine, augment: {flip: both}}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 40}
        random: {prune: [channels], rule: random}
        quarter: {prune: [channels], scoring: {ratio: 0.25}, mechanism_cases: 40}
        quarter_random: {prune: [channels], scoring: {ratio: 0.25}, rule: random}
    judge:
      attributes: [tone, sex]
      contrasts: {tone: [lighter, darker]}
      metrics: [auc, accuracy, eopp1, eodd]
      compare: ["skewprune:random", "quarter:unpruned"]
      claims:
        fairer:
          statement: SkewPrune brings the two skin tones' accuracies closer than the unpruned model does
          comparisons:
            - {arm: skewprune, control: unpruned, metric: accuracy, attribute: tone, group: lighter - darker, margin: 0.05}
        skewness_matters:
          statement: Pruning the lowest-skew quarter brings them closer than pruning a random quarter does
          comparisons:
            - {arm: quarter, control: quarter_random, metric: accuracy, attribute: tone, group: lighter - darker, margin: 0.05}

fedmme:
  clinics:
    cohort: clinics
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [fedmme]
      settings:
        image_size: 32
        partition: {clients: 5, alpha: 0.6}
        backbone: {name: resnet18, width: 0.25}
        train: {epochs: 10, batch_size: 16, lr: 2.0e-3, lr_schedule: cosine, augment: {flip: both}}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
        constant: {side: {kind: constant}}
        pooled: {method: pooled}
        majority: {method: majority}
    judge:
      attributes: [tone, sex]
      metrics: [accuracy, balanced_accuracy, auc]
      compare: ["fedmme:pooled", "ensemble:majority"]
      claims:
        beats_ensemble:
          statement: FedMME has a higher accuracy than the vision-only ensemble
          comparisons:
            - {arm: fedmme, control: ensemble, metric: accuracy, margin: 0.03}
        reports_matter:
          statement: FedMME's reports add something that one constant report does not
          comparisons:
            - {arm: fedmme, control: constant, metric: accuracy, margin: 0.03}
