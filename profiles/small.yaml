# yaml-language-server: $schema=params.schema.json
# Real subsets and small models: a real result on two CPU cores. `fairtrial use small --data DIR` uses local copies.
profile: small

downloads:
  bloodmnist:
    - name: bloodmnist.npz
      url: "https://zenodo.org/records/10519652/files/bloodmnist.npz?download=1"
      md5: "7053d0359d879ad8a5505303e11de1dc"
      gigabytes: 0.04
    - name: bloodmnist_128.npz
      url: "https://zenodo.org/records/10519652/files/bloodmnist_128.npz?download=1"
      md5: adace1e0ed228fccda1f39692059dd4c
      gigabytes: 0.6
  dermamnist:
    - name: dermamnist.npz
      url: "https://zenodo.org/records/10519652/files/dermamnist.npz?download=1"
      md5: "0744692d530f8e62ec473284d019b0c7"
      gigabytes: 0.02
    - name: dermamnist_128.npz
      url: "https://zenodo.org/records/10519652/files/dermamnist_128.npz?download=1"
      md5: "2defd784463fa5243564e855ed717de1"
      gigabytes: 0.4
    - name: dermamnist_index.csv
      url: "https://raw.githubusercontent.com/kakumarabhishek/Corrected-Skin-Image-Datasets/d15d70dc445c7f5960d8376f89512ea9079c4222/DermaMNIST/DermaMNIST_Analysis/dermamnist_split_info.csv"
    - {name: HAM10000_metadata.csv, kaggle_dataset: kmader/skin-cancer-mnist-ham10000, path: HAM10000_metadata.csv}
  isic2019:
    - name: ISIC_2019_Training_Input.zip
      url: "https://isic-archive.s3.amazonaws.com/challenges/2019/ISIC_2019_Training_Input.zip"
      sha256: "5075020b720c8f1b9b7f3ff85326c55ce0435e5906c41fbd338994feef886df1"
      gigabytes: 9.8
    - name: ISIC_2019_Training_GroundTruth.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/2019/ISIC_2019_Training_GroundTruth.csv"
      sha256: aa88e9638fe4df9ef330dc4ba22fa4bd475c44af692fffb870c73091ab25cdcd
    - name: ISIC_2019_Training_Metadata.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/2019/ISIC_2019_Training_Metadata.csv"
      sha256: d93994a8ed201d474de9a7af7e17ec30929cbc4a5220659ecbde17cbe83e9316
  milk10k:
    - name: MILK10k_Training_Input.zip
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_Input.zip"
      gigabytes: 0.4
    - name: MILK10k_Training_GroundTruth.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_GroundTruth.csv"
    - name: MILK10k_Training_Metadata.csv
      url: "https://isic-archive.s3.amazonaws.com/challenges/milk10k/MILK10k_Training_Metadata.csv"
  odir5k:
    - {name: odir5k, kaggle_dataset: andrewmvd/ocular-disease-recognition-odir5k, gigabytes: 2}
  rsna:
    - {name: rsna, kaggle_competition: rsna-pneumonia-detection-challenge, gigabytes: 4}

cohorts:
  odir:
    reader: odir5k
    dataset: odir5k
    label: retinopathy
    image_size: 112
    missing_images: skip
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    bins: {age: [60]}
  milk:
    reader: milk10k
    dataset: milk10k
    image_size: 112
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    classes:
      - {name: benign, of: [BEN_OTH, BKL, DF, INF, NV, VASC]}
      - {name: malignant, of: [AKIEC, BCC, MAL_OTH, MEL, SCCKA]}
  isic:
    reader: isic2019
    dataset: isic2019
    image_size: 64
    missing_images: skip
    split: {val: 0.1, test: 0.35}
    max_subjects: {train: 1600, val: 300, test: 1000}
    bins: {age: [60]}
    tone: {quantile: 0.33}  # these images hold almost no dark skin, so `darker` is the darkest third
  blood:
    reader: medmnist
    dataset: bloodmnist
    name: bloodmnist
    resolution: 128
    image_size: 128
    pilot: {share: 0.15}
    max_subjects: {train: 6300, val: 900, test: 1800}
  derma:
    reader: medmnist
    dataset: dermamnist
    name: dermamnist
    resolution: 128
    image_size: 128
    lesion_index: dermamnist_index.csv
    official_split: false  # the official splits share lesions
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    bins: {age: [60]}
  rsna:
    reader: rsna
    dataset: rsna
    image_size: 192
    missing_images: skip
    split: {val: 0.08, test: 0.38}
    max_subjects: {train: 1100, val: 150, test: 750}
    bins: {age: [50]}
  blood_all: {reader: medmnist, dataset: bloodmnist, name: bloodmnist, image_size: 28}
  derma_all:
    reader: medmnist
    dataset: dermamnist
    name: dermamnist
    image_size: 28
    lesion_index: dermamnist_index.csv
    official_split: false
    split: {val: 0.1, test: 0.2}
  rsna_views:
    reader: rsna
    dataset: rsna
    image_size: 112
    missing_images: skip
    split: {val: 0.1, test: 0.2}
    max_subjects: {train: 1400, val: 200, test: 400}

text:
  blood:
    reporters:
      describe:
        engine: transformers
        weights: {model: HuggingFaceTB/SmolVLM-500M-Instruct, revision: 753c1752602b5e739af7a7fa6947a635051897a3}
        # Told what the image shows, it describes that from memory, and nearly all reports are the same.
        prompt: Describe the colour, size and shape of the object in the centre of this image in one sentence.
        max_new_tokens: 24
        tile: 256
        batch_size: 48
      planted: {engine: planted, signal: 0.8}  # the positive control
    encoder:
      weights: {model: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}
  derma: {extends: blood}
  rsna:
    extends: blood
    reporters:
      describe:
        prompt: What does this X-ray show?

claims:
  fairmoe_higher_auc:
    statement: Fair-MoE has a higher AUC than fine-tuned CLIP
    primary: true
    published: 0.04
    parts: [fairmoe.odir.accuracy, fairmoe.milk.accuracy, fairmoe.views.accuracy]
  fairmoe_fairer:  # the paper closes 60% of its gap by race, and the margin is half of that
    statement: Fair-MoE has a smaller gap between groups than fine-tuned CLIP
    primary: true
    published: 60%
    parts: [fairmoe.milk.fairer, fairmoe.views.fairer]
  fairmoe_groups_matter:
    statement: Fair-MoE has a smaller gap with the true groups than with shuffled ones
    primary: true
    published: 60%
    parts: [fairmoe.milk.groups_matter, fairmoe.views.groups_matter]
  fedmme_beats_ensemble:  # the paper gains 0.09 on Blood, and more on RSNA
    statement: FedMME is more accurate than the vision-only ensemble
    primary: true
    published: 0.09
    parts: [fedmme.blood.beats_ensemble, fedmme.derma.beats_ensemble, fedmme.rsna.beats_ensemble]
  fedmme_beats_shuffled:
    statement: FedMME is more accurate with the true reports than with shuffled ones
    primary: true
    published: 0.09
    parts: [fedmme.blood.beats_shuffled, fedmme.derma.beats_shuffled, fedmme.rsna.beats_shuffled]
  fedmme_beats_encoder:
    statement: FedMME is more accurate with its reports than with a frozen image encoder in their place
    primary: true
    published: 0.09
    parts: [fedmme.blood.beats_encoder, fedmme.derma.beats_encoder, fedmme.rsna.beats_encoder]

fairmoe:
  milk:  # cancers on darker skin are ranked lower, with nothing planted
    cohort: milk
    title: Fair-MoE on MILK10k
    names:
      arms: {clip: CLIP, fairclip: FairCLIP, fairmoe: Fair-MoE, shuffled: Fair-MoE with shuffled groups, balanced: Balanced CLIP, probe: Linear probe}
      columns: {skin: skin tone}
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [skin]
      val_share: 0.1
      settings:
        attribute: skin
        text: prompts
        prompts: [a dermoscopic image of a benign lesion, a dermoscopic image of a skin cancer]
        scaled_scores: true
        backbone:
          clip: ViT-B-16
          checkpoint: {model: timm/vit_base_patch16_clip_224.openai, revision: 977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d}
          frozen_trunk: true
        train: {epochs: 4, batch_size: 64, lr: 1.0e-4, lr_schedule: cosine}
      arms:
        clip: {}
        fairclip: {sinkhorn: {weight: 0.01}}
        fairmoe:  # with weights at which the terms act
          experts: {layers: [embedding_image, embedding_text, feature_image, feature_text]}
          sinkhorn: {weight: 0.01}
          variance: {weight: 1000}
        shuffled: {extends: fairmoe, shuffle_groups: true}
        balanced: {train: {balance: group_class}}
        probe: {objective: linear_probe, train: {balance: class}}
    judge:
      attributes: [skin]
      contrasts: {skin: [darker, lighter]}
      adjust: [diagnosis]  # shown beside the raw gap, which the claims are about
      metrics: [auc, es_auc, positive_auc, sensitivity, specificity, eod]
      compare: ["fairclip:clip", "fairmoe:fairclip", "fairmoe:balanced", "fairmoe:probe"]
      positive_control: {arm: balanced, control: clip, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: []}
      tolerance: 0.05
      claims:
        accuracy:
          statement: Fair-MoE has a higher AUC than fine-tuned CLIP
          comparisons:
            - {arm: fairmoe, control: clip, metric: auc, margin: 0.02}
        fairer:
          statement: Fair-MoE has a smaller gap than fine-tuned CLIP
          comparisons:
            - {arm: fairmoe, control: clip, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: [], margin: 30%}
        groups_matter:
          statement: Fair-MoE has a smaller gap with the true groups than with shuffled ones
          comparisons:
            - {arm: fairmoe, control: shuffled, metric: positive_auc, attribute: skin, group: darker - lighter, adjust: [], margin: 30%}
  views:  # bedside (AP) films go with opacity, so the models rank an opacity on a PA film lower
    extends: milk
    cohort: rsna_views
    title: Fair-MoE on RSNA
    names:
      arms: {published: Fair-MoE at its code's weights, dense: Dense layers}
    train:
      stratify: [sex, view]
      settings:
        attribute: view
        prompts: [a chest X-ray with clear lungs, a chest X-ray with a lung opacity]
      arms:
        published: {extends: fairmoe, sinkhorn: {weight: 1.0e-7, form: official}, variance: {weight: 1.0e-4}}
        dense: {extends: fairmoe, experts: {dense: true}, variance: {weight: 0}}
    judge:
      attributes: [view]
      contrasts: {skin: null, view: [AP, PA]}
      adjust: []
      compare: ["fairclip:clip", "fairmoe:fairclip", "fairmoe:balanced", "fairmoe:probe", "fairmoe:dense", "published:clip"]
      positive_control: {attribute: view, group: AP - PA}
      claims:
        fairer:
          comparisons:
            - {arm: fairmoe, control: clip, metric: positive_auc, attribute: view, group: AP - PA, margin: 30%}
        groups_matter:
          comparisons:
            - {arm: fairmoe, control: shuffled, metric: positive_auc, attribute: view, group: AP - PA, margin: 30%}
  odir:  # its pilot had no gap by age or sex, so only the AUC is claimed
    extends: milk
    cohort: odir
    title: Fair-MoE on ODIR-5K
    names:
      arms: {barely_tuned: Barely tuned CLIP, zero_shot: Zero-shot CLIP}
    train:
      stratify: [sex, age]
      save_weights: [fairmoe]
      settings:
        attribute: age
        text: notes
        prompts: [normal fundus, moderate non proliferative retinopathy]
        train: {lr: 3.0e-4}
      arms:
        fairmoe: {train: {lr: 1.0e-5}}
        barely_tuned: {train: {lr: 1.0e-5}}
        zero_shot: {objective: zero_shot}
        shuffled: null
        balanced: null
    judge:
      attributes: [age, sex]
      contrasts: {skin: null}
      adjust: []
      compare: ["fairclip:clip", "fairmoe:fairclip", "fairmoe:probe", "clip:zero_shot"]
      positive_control: {arm: clip, control: barely_tuned, metric: auc, attribute: [], group: null}
      claims:
        fairer: null
        groups_matter: null

skewprune:  # on its own data set, which has hardly any gap. The profile `skin` tries its fairness
  vgg:
    cohort: isic
    title: SkewPrune with a narrow VGG11 on ISIC 2019
    names:
      arms: {unpruned: Unpruned, skewprune: SkewPrune, quarter: Lowest-skew quarter, quarter_random: Random quarter}
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [sex, age, source, tone, tone_bevan]
      settings:
        attribute: tone
        network: {family: vgg11, width: 0.125, batch_norm: true}
        train: {epochs: 10, batch_size: 32, lr: 2.0e-3, lr_schedule: cosine, balance: class, augment: {flip: both}}
        finetune: {epochs: 1, batch_size: 32, lr: 5.0e-4, lr_schedule: cosine, balance: class, augment: {flip: both}}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 100}
        # At this size the paper's rule selects almost nothing, so a fixed share is tried too.
        quarter: {prune: [channels], scoring: {ratio: 0.25}, mechanism_cases: 100}
        quarter_random: {prune: [channels], scoring: {ratio: 0.25}, rule: random}
    judge:
      attributes: [tone, tone_bevan, sex]
      metrics: [auc, balanced_accuracy, eopp1, eodd]
      compare: ["skewprune:unpruned", "quarter:quarter_random"]
      positive_control: {arm: unpruned, metric: auc, target: 0.5}
      claims:
        accuracy:
          statement: Pruning the lowest-skew quarter keeps or raises the unpruned model's AUC
          comparisons:
            - {arm: quarter, control: unpruned, metric: auc, margin: 0.02, expect: no_worse}

fedmme:
  blood:
    cohort: blood
    title: FedMME on BloodMNIST
    names:
      arms:
        fedmme: FedMME
        ensemble: Vision-only ensemble
        centred: FedMME with centred reports
        constant: FedMME with one report
        shuffled: FedMME with shuffled reports
        image_encoder: FedMME with an image encoder
        planted: FedMME with planted notes
        fedavg: FedAvg
        pooled: Pooled training
        majority: Commonest class
        moments: Summed moments
        moments_reports: Summed moments with reports
    train:
      seeds: [0, 1]
      folds: 5
      val_share: 0.1
      save_weights: [fedmme]
      settings:
        image_size: 28
        partition: {clients: 5, alpha: 0.3, min_cases: 10}
        backbone: {width: 0.25}
        side: {reporter: describe}
        train: {epochs: 17, batch_size: 32, lr: 2.0e-3, lr_schedule: cosine, augment: {flip: both}}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
        centred: {side: {kind: reports, centred: true}}  # here the text cannot act as a class prior
        constant: {side: {kind: constant}}
        shuffled: {side: {kind: shuffled}}
        image_encoder:  # the control that the paper's reviewers asked for
          side:
            kind: image_encoder
            encoder: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
            encoder_size: 112
        planted: {side: {kind: reports, centred: true, reporter: planted}}
        fedavg: {method: fedavg}
        pooled: {method: pooled}
        majority: {method: majority}
        moments:
          method: moments
          model: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
          image_size: 112
        moments_reports: {extends: moments, side: {kind: reports}}
    judge:
      metrics: [accuracy, balanced_accuracy, auc]
      compare: ["fedmme:fedavg", "fedmme:pooled", "ensemble:majority", "moments_reports:moments", "moments:pooled"]
      positive_control: {arm: planted, control: ensemble, metric: accuracy, margin: 0.03}
      claims:
        beats_ensemble:
          statement: FedMME has a higher accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy, margin: 0.03}]
        beats_shuffled:
          statement: FedMME has a higher accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: accuracy, margin: 0.03}]
        beats_encoder:
          statement: FedMME has a higher accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: accuracy, margin: 0.03}]
        beats_constant:
          statement: FedMME has a higher accuracy with the true reports than with one constant report
          comparisons: [{arm: fedmme, control: constant, metric: accuracy, margin: 0.03}]
        centred_beats_ensemble:
          statement: Where they cannot act as a class prior, the reports raise the ensemble's accuracy
          comparisons: [{arm: centred, control: ensemble, metric: accuracy, margin: 0.03}]
        moments_wins:
          statement: Summed moments have a higher accuracy than FedMME and the ensemble
          comparisons:
            - {arm: moments, control: fedmme, metric: accuracy, margin: 0.03}
            - {arm: moments, control: ensemble, metric: accuracy, margin: 0.03}
  derma:
    extends: blood
    cohort: derma
    title: FedMME on DermaMNIST
    train:
      stratify: [sex, age]
      save_weights: []
      settings:
        class_weights: pooled
        train: {epochs: 12}
        moments: {balance: class}
      arms: {pooled: null}
    judge:
      compare: ["fedmme:fedavg", "ensemble:majority", "moments_reports:moments"]
      positive_control: {arm: planted, control: ensemble, metric: balanced_accuracy, margin: 0.03}
      claims:
        beats_ensemble:
          statement: FedMME has a higher balanced accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: balanced_accuracy, margin: 0.03}]
        beats_shuffled:
          statement: FedMME has a higher balanced accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: balanced_accuracy, margin: 0.03}]
        beats_encoder:
          statement: FedMME has a higher balanced accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: balanced_accuracy, margin: 0.03}]
        beats_constant:
          statement: FedMME has a higher balanced accuracy with the true reports than with one constant report
          comparisons: [{arm: fedmme, control: constant, metric: balanced_accuracy, margin: 0.03}]
        centred_beats_ensemble:
          statement: Where they cannot act as a class prior, the reports raise the ensemble's balanced accuracy
          comparisons: [{arm: centred, control: ensemble, metric: balanced_accuracy, margin: 0.03}]
        moments_wins:
          statement: Summed moments have a higher balanced accuracy than FedMME and the ensemble
          comparisons:
            - {arm: moments, control: fedmme, metric: balanced_accuracy, margin: 0.03}
            - {arm: moments, control: ensemble, metric: balanced_accuracy, margin: 0.03}
  rsna:
    extends: derma
    cohort: rsna
    title: FedMME on RSNA
    train:
      stratify: [sex, age, view]
      settings:
        image_size: 32
        partition: {min_cases: 6}
        train: {epochs: 8, batch_size: 16, augment: {flip: horizontal}}
  moments_blood:  # our own method: see docs/moments.md
    cohort: blood_all
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [moments]
      settings:
        method: moments
        model: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
        image_size: 112
      conditions:
        alpha_01: {partition: {alpha: 0.1}}
        alpha_03: {partition: {alpha: 0.3}}
        alpha_06: {partition: {alpha: 0.6}}
      arms:
        moments: {}
        by_class: {moments: {balance: class}}
        random_features: {moments: {random_features: 2048}}
        ridge: {moments: {head: ridge}}
        head_vote: {method: head_vote}
        head_soft_vote: {method: head_vote, vote: soft}
        head_average: {method: head_average}
        pooled_head: {method: pooled_head}
        resnet:
          model: {model: timm/resnet18.a1_in1k, revision: 491b427b45c94c7fb0e78b5474cc919aff584bbf}
          image_size: 28
    judge:
      metrics: [accuracy, balanced_accuracy, auc]
      compare: ["random_features:moments", "by_class:moments"]
      positive_control: {arm: pooled_head, metric: auc, condition: alpha_01, target: 0.5}
      claims:
        beats_local_heads:
          statement: Summed moments have a higher accuracy than local heads on the same features, at every skew
          comparisons:
            - {arm: moments, control: head_vote, metric: accuracy, margin: 0.02}
            - {arm: moments, control: head_soft_vote, metric: accuracy, margin: 0.02}
            - {arm: moments, control: head_average, metric: accuracy, margin: 0.02}
        matches_pooled:
          statement: Summed moments lose under 0.02 of accuracy against a logistic regression on the pooled cases
          comparisons:
            - {arm: moments, control: pooled_head, metric: accuracy, condition: alpha_01, expect: no_worse, margin: 0.02}
        beats_ridge:
          statement: The discriminant has a higher accuracy than Fed3R's ridge regression on the same sums
          comparisons:
            - {arm: moments, control: ridge, metric: accuracy, condition: alpha_01, margin: 0.01}
        any_encoder:
          statement: On the baselines' ResNet-18 at 28 px, summed moments lose under 0.02 of accuracy
          comparisons:
            - {arm: resnet, control: moments, metric: accuracy, condition: alpha_01, expect: no_worse, margin: 0.02}
        matches_resnet:
          statement: At alpha 0.1 summed moments come within 0.01 of 0.958, the published accuracy of a pooled ResNet-18
          comparisons:
            - {arm: moments, metric: accuracy, condition: alpha_01, target: 0.958, expect: no_worse, margin: 0.01}
  moments_derma:
    extends: moments_blood
    cohort: derma_all
    judge:
      claims:
        matches_resnet: null
        beats_local_heads:
          statement: Summed moments have a higher balanced accuracy than local heads on the same features, at every skew
          comparisons:
            - {arm: moments, control: head_vote, metric: balanced_accuracy, margin: 0.02}
            - {arm: moments, control: head_soft_vote, metric: balanced_accuracy, margin: 0.02}
            - {arm: moments, control: head_average, metric: balanced_accuracy, margin: 0.02}
        matches_pooled:
          statement: Summed moments lose under 0.02 of balanced accuracy against a logistic regression on the pooled cases
          comparisons:
            - {arm: moments, control: pooled_head, metric: balanced_accuracy, condition: alpha_01, expect: no_worse, margin: 0.02}
        beats_ridge:
          statement: The discriminant has a higher balanced accuracy than Fed3R's ridge regression on the same sums
          comparisons:
            - {arm: moments, control: ridge, metric: balanced_accuracy, condition: alpha_01, margin: 0.01}
        any_encoder:
          statement: On the baselines' ResNet-18 at 28 px, summed moments lose under 0.02 of balanced accuracy
          comparisons:
            - {arm: resnet, control: moments, metric: balanced_accuracy, condition: alpha_01, expect: no_worse, margin: 0.02}

classifier:
  moments_views:
    cohort: rsna_views
    train:
      seeds: [0, 1, 2]
      folds: 5
      stratify: [sex, view]
      settings:
        attribute: view
        backbone: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
      arms:
        by_cell: {method: moments}
        plain: {method: moments, moments: {balance: none}}
        shuffled: {method: moments, moments: {shuffle_groups: true}}
        group_dro: {method: group_dro}
        dfr: {method: dfr}
        logistic: {}
        logistic_by_cell: {method: balance_cells}
    judge:
      attributes: [view]
      contrasts: {view: [AP, PA]}
      metrics: [auc, positive_auc, sensitivity, specificity, worst_cell]
      compare: ["by_cell:logistic_by_cell", "plain:logistic"]
      positive_control: {arm: logistic_by_cell, control: logistic, metric: positive_auc, attribute: view, group: AP - PA}
      tolerance: 0.05
      claims:
        balancing_helps:
          statement: Balancing the sums by cell raises the lowest recall, and narrows the gap in sensitivity between views
          comparisons:
            - {arm: by_cell, control: plain, metric: worst_cell, attribute: view, margin: 0.05}
            - {arm: by_cell, control: plain, metric: sensitivity, attribute: view, group: AP - PA, margin: 0.1}
        groups_matter:
          statement: The true views raise the lowest recall more than shuffled ones do
          comparisons:
            - {arm: by_cell, control: shuffled, metric: worst_cell, attribute: view, margin: 0.05}
        matches_group_dro:
          statement: Balanced by cell, summed moments lose under 0.05 of the lowest recall against GroupDRO
          comparisons:
            - {arm: by_cell, control: group_dro, metric: worst_cell, attribute: view, expect: no_worse, margin: 0.05}
        matches_dfr:
          statement: Balanced by cell, summed moments lose under 0.05 of the lowest recall against DFR
          comparisons:
            - {arm: by_cell, control: dfr, metric: worst_cell, attribute: view, expect: no_worse, margin: 0.05}
        small_price:
          statement: Balancing by cell costs under 0.02 of overall AUC
          comparisons:
            - {arm: by_cell, control: plain, metric: auc, expect: no_worse, margin: 0.02}
