# yaml-language-server: $schema=params.schema.json
# SkewPrune against rated skin types, on two CPU cores. It needs a local copy of Fitzpatrick17k: see docs/data.md.
profile: skin

folders:
  fitzpatrick17k: data/raw/fitzpatrick17k

cohorts:
  fitzpatrick:
    reader: fitzpatrick17k
    dataset: fitzpatrick17k
    image_size: 112
    missing_images: skip
    max_subjects: {train: 3500, val: 500, test: 1000}
    classes:
      - {name: not malignant, of: [non-neoplastic, benign]}
      - {name: malignant, of: [malignant]}

skewprune:
  natural:
    cohort: fitzpatrick
    train:
      seeds: [0]
      folds: 5
      stratify: [skin, skin_type]
      val_share: 0.15
      settings:
        attribute: skin
        image_size: 64
        network:
          family: resnet
          weights: {model: timm/resnet18.tv_in1k, revision: bbd144b3e5565108aad885f145491d11bc6ce807}
        train: {epochs: 2, batch_size: 32, lr: 3.0e-4, lr_schedule: cosine, augment: {flip: both}}
        finetune: {epochs: 1, batch_size: 32, lr: 2.0e-4, lr_schedule: cosine, augment: {flip: both}}
      arms:
        unpruned: {}
        skewprune: {prune: [channels]}
        random: {prune: [channels], rule: random}
        magnitude: {prune: [channels], rule: magnitude}
    judge:
      attributes: [skin]
      contrasts: {skin: [I-III, IV-VI]}
      metrics: [auc, sensitivity, specificity, worst_cell, eopp1, eodd]
      positive_control: {arm: unpruned, metric: auc, target: 0.5}
      tolerance: 0.05
      claims:  # a gap of 0.05 in sensitivity is one missed cancer in twenty
        fairer:
          statement: SkewPrune brings the sensitivities for light and dark skin closer than the unpruned model does
          comparisons:
            - {arm: skewprune, control: unpruned, metric: sensitivity, attribute: skin, group: I-III - IV-VI, margin: 0.05}
        skewness_matters:
          statement: SkewPrune brings them closer than random and magnitude pruning of the same size do
          comparisons:
            - {arm: skewprune, control: random, metric: sensitivity, attribute: skin, group: I-III - IV-VI, margin: 0.05}
            - {arm: skewprune, control: magnitude, metric: sensitivity, attribute: skin, group: I-III - IV-VI, margin: 0.05}
        accuracy:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons:
            - {arm: skewprune, control: unpruned, metric: auc, expect: no_worse, margin: 0.02}
  shortcut:  # the models learn that dark skin means cancer, so here is a gap that pruning could close
    extends: natural
    cohort: fitzpatrick
    train:
      settings:
        shortcut: {attribute: skin, group: IV-VI, strength: 0.9}
      arms:
        scp: {method: scp, scp: {channels: 30}}  # one epoch allows one round, which takes the channels of three
        fairprune: {method: fairprune, fairprune: {cases: 100}}
        balanced: {train: {balance: group_class}, finetune: {balance: group_class}}
    judge:
      compare: ["skewprune:scp", "skewprune:fairprune", "skewprune:balanced", "scp:unpruned", "fairprune:unpruned"]
      positive_control:
        {arm: balanced, control: unpruned, metric: sensitivity, attribute: skin, group: I-III - IV-VI, margin: 0.05, target: null}

classifier:
  moments:  # our own method: see docs/moments.md
    cohort: fitzpatrick
    train:
      seeds: [0]
      folds: 5
      stratify: [skin, skin_type]
      settings:
        attribute: skin
        backbone: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
      conditions:
        natural: {}
        shortcut: {shortcut: {attribute: skin, group: IV-VI, strength: 0.9}}
      arms:
        by_cell: {method: moments}
        plain: {method: moments, moments: {balance: none}}
        shuffled: {method: moments, moments: {shuffle_groups: true}}
        logistic: {}
        logistic_by_cell: {method: balance_cells}
    judge:
      attributes: [skin]
      contrasts: {skin: [I-III, IV-VI]}
      metrics: [auc, sensitivity, specificity, worst_cell]
      compare: ["by_cell:logistic_by_cell"]
      positive_control: {arm: logistic_by_cell, control: logistic, metric: worst_cell, attribute: skin, condition: shortcut, margin: 0.05}
      tolerance: 0.05
      claims:
        balancing_helps:
          statement: Under the shortcut, balancing the sums by cell brings the sensitivities closer than plain sums and shuffled types do
          comparisons:
            - {arm: by_cell, control: plain, metric: sensitivity, attribute: skin, group: I-III - IV-VI, condition: shortcut, margin: 0.05}
            - {arm: by_cell, control: shuffled, metric: sensitivity, attribute: skin, group: I-III - IV-VI, condition: shortcut, margin: 0.05}
        small_price:
          statement: Balancing by cell costs under 0.02 of overall AUC, with the shortcut and without it
          comparisons:
            - {arm: by_cell, control: plain, metric: auc, expect: no_worse, margin: 0.02}
