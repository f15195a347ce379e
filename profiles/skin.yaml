# yaml-language-server: $schema=params.schema.json
# SkewPrune against rated skin tones, on two CPU cores. It needs a local copy of Fitzpatrick17k: see docs/data.md.
profile: skin

folders:
  fitzpatrick17k: data/raw/fitzpatrick17k

downloads:
  milk10k:
    - name: MILK10k_Training_Input.zip
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_Input.zip"
      gigabytes: 0.4
    - name: MILK10k_Training_GroundTruth.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_GroundTruth.csv"
    - name: MILK10k_Training_Metadata.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_Metadata.csv"

cohorts:
  milk:
    reader: milk10k
    dataset: milk10k
    image_size: 96
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    classes:
      - {name: benign, of: [BEN_OTH, BKL, DF, INF, NV, VASC]}
      - {name: malignant, of: [AKIEC, BCC, MAL_OTH, MEL, SCCKA]}
  fitzpatrick:
    reader: fitzpatrick17k
    dataset: fitzpatrick17k
    image_size: 96
    missing_images: skip
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    max_subjects: {train: 3600, val: 400, test: 1000}
    classes:
      - {name: not malignant, of: [non-neoplastic, benign]}
      - {name: malignant, of: [malignant]}

claims:  # the paper's VGG11 closes 23% of its gap, and loses nothing
  skewprune_fairer:
    statement: SkewPrune narrows the gap between skin tones
    primary: true
    published: 23%
    parts: [skewprune.milk_resnet.fairer, skewprune.milk_vit.fairer, skewprune.shortcut_resnet.fairer, skewprune.shortcut_vit.fairer]
  skewprune_beats_random:
    statement: SkewPrune narrows the gap more than random pruning does
    primary: true
    published: 23%
    parts: [skewprune.milk_resnet.beats_random, skewprune.milk_vit.beats_random, skewprune.shortcut_resnet.beats_random, skewprune.shortcut_vit.beats_random]
  skewprune_keeps_auc:
    statement: SkewPrune loses under 0.02 of AUC
    primary: true
    published: 0
    parts: [skewprune.milk_resnet.accuracy, skewprune.milk_vit.accuracy, skewprune.shortcut_resnet.accuracy, skewprune.shortcut_vit.accuracy]

skewprune:
  milk_resnet:  # cancers on darker skin are ranked lower, with nothing planted
    cohort: milk
    title: SkewPrune with ResNet-18 on MILK10k
    names:
      arms: {unpruned: Unpruned, skewprune: SkewPrune, random: Random pruning, balanced: Balanced}
      columns: {skin: skin tone}
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [skin]
      val_share: 0.1
      settings:
        attribute: skin
        network:
          family: resnet
          weights: {model: timm/resnet18.tv_in1k, revision: bbd144b3e5565108aad885f145491d11bc6ce807}
        train: {epochs: 2, batch_size: 32, lr: 2.0e-4, lr_schedule: cosine, warmup: 0.1, augment: {flip: both}}
        finetune: {epochs: 1, batch_size: 32, lr: 1.0e-4, lr_schedule: cosine, warmup: 0.1, augment: {flip: both}}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 100}
        random: {extends: skewprune, rule: random, mechanism_cases: 0}
        balanced: {finetune: {balance: group_class, epochs: 1}}  # with more, it learns the rare cells by heart
    judge:
      attributes: [skin]
      contrasts: {skin: [darker, lighter]}
      adjust: [diagnosis]  # shown beside the raw gap, which the claims are about
      metrics: [auc, positive_auc, sensitivity, specificity, eopp1, eodd]
      positive_control: {arm: balanced, control: unpruned, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: []}
      tolerance: 0.05
      claims:
        fairer:
          statement: SkewPrune narrows the gap between skin tones, against the unpruned model with equal fine-tuning
          comparisons:
            - {arm: skewprune, control: unpruned, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: [], margin: 23%}
        beats_random:
          statement: SkewPrune narrows the gap more than random pruning of the same size does
          comparisons:
            - {arm: skewprune, control: random, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: [], margin: 23%}
        accuracy:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons:
            - {arm: skewprune, control: unpruned, metric: auc, expect: no_worse, margin: 0.02}
  milk_vit:
    extends: milk_resnet
    cohort: milk
    title: SkewPrune with ViT-Tiny on MILK10k
    train:
      settings:
        network:
          family: vit
          width: 192
          heads: 3
          weights: {model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, revision: 7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106}
        train: {lr: 1.0e-4}
        finetune: {epochs: 3}  # it loses half of its patch embedding, and needs longer to recover
      arms:
        skewprune: {prune: [patches, heads], freeze_embedding: true}
  shortcut_resnet:  # the models learn that dark skin means cancer
    extends: milk_resnet
    cohort: fitzpatrick
    title: SkewPrune with ResNet-18 on Fitzpatrick17k, with a shortcut
    names:
      arms: {scp: SCP-FairPrune, fairprune: FairPrune}
      columns: {skin: skin type, skin_type: single type}
    train:
      stratify: [skin, skin_type]
      settings:
        shortcut: {attribute: skin, group: IV-VI, strength: 0.9}
      arms:
        scp: {method: scp, scp: {channels: 30}}  # one epoch allows one round, which takes the channels of three
        fairprune: {method: fairprune, fairprune: {cases: 100, beta: 0.03}}  # at its paper's 0.33, the pilot's model fell to chance
    judge:
      compare: ["scp:unpruned", "fairprune:unpruned", "skewprune:scp", "skewprune:fairprune"]
      contrasts: {skin: [I-III, IV-VI]}
      adjust: []
      positive_control: {group: I-III - IV-VI}
      claims:
        fairer:
          comparisons:
            - {arm: skewprune, control: unpruned, metric: positive_auc, attribute: skin, group: I-III - IV-VI, margin: 23%}
        beats_random:
          comparisons:
            - {arm: skewprune, control: random, metric: positive_auc, attribute: skin, group: I-III - IV-VI, margin: 23%}
  shortcut_vit:
    extends: shortcut_resnet
    cohort: fitzpatrick
    title: SkewPrune with ViT-Tiny on Fitzpatrick17k, with a shortcut
    names:
      arms: {heads: Heads of lowest skew, heads_random: Random heads}
    train:
      settings:
        network:
          family: vit
          width: 192
          heads: 3
          weights: {model: timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k, revision: 7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106}
        train: {epochs: 3, lr: 1.0e-4}  # the shortcut leaves half of the training cases
        finetune: {epochs: 4}
      arms:
        balanced: {train: {balance: group_class, epochs: 1}, finetune: {lr: 3.0e-5}}
        skewprune: {prune: [patches, heads], freeze_embedding: true}
        # The paper's rule takes hardly any head, so the one of lowest skew in each block is tried too.
        heads: {prune: [heads], scoring: {ratio: 0.34}, mechanism_cases: 100}
        heads_random: {extends: heads, rule: random, mechanism_cases: 0}
        scp: null
        fairprune: null
    judge:
      compare: ["heads:unpruned"]
      claims:
        heads_beat_random:
          statement: Pruning the heads of lowest skew narrows the gap more than pruning random heads does
          comparisons:
            - {arm: heads, control: heads_random, metric: positive_auc, attribute: skin, group: I-III - IV-VI, margin: 23%}

classifier:
  moments:  # our own method: see docs/moments.md
    cohort: fitzpatrick
    title: Summed moments on Fitzpatrick17k
    names:
      arms: {by_cell: Balanced sums, plain: Plain sums, shuffled: Sums with shuffled types, logistic: Logistic regression, logistic_by_cell: Balanced logistic regression}
      columns: {skin: skin type, skin_type: single type}
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [skin, skin_type]
      settings:
        attribute: skin
        image_size: 98  # seven patches a side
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
      metrics: [auc, positive_auc, sensitivity, specificity, worst_cell]
      compare: ["by_cell:logistic_by_cell"]
      positive_control: {arm: logistic_by_cell, control: logistic, metric: positive_auc, attribute: skin, group: I-III - IV-VI, condition: shortcut}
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
