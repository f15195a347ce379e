# yaml-language-server: $schema=params.schema.json
# Each paper's headline claim and main controls, on the full data and one GPU. Run `fairtrial plan` first.
# The trials stand in the order of what they tell for their cost. docs/machines.md says how to run them in that order.
profile: gpu

downloads:
  bloodmnist:
    - name: bloodmnist_224.npz
      url: "https://zenodo.org/records/10519652/files/bloodmnist_224.npz?download=1"
      md5: b718ff6835fcbdb22ba9eacccd7b2601
      gigabytes: 1.5
  fairvlmed:
    - name: dataset.zip
      huggingface: harvardairobotics/FairVLMed
      path: Dataset/dataset.zip
      sha256: "01bbfba4d38dbda8da24e5f73ba4e20b3cbfe91ff9dd4eb03e72ef4196ff7153"
      gigabytes: 2.7
    - name: data_summary.csv
      huggingface: harvardairobotics/FairVLMed
      path: ReadMe/data_summary.csv
      sha256: d3e32b972c3eae1f3d58c3cc3caec00dc91c83b394c0f127e1032d531e226845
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
  rsna:
    - {name: rsna, kaggle_competition: rsna-pneumonia-detection-challenge, gigabytes: 4}

cohorts:
  blood: {reader: medmnist, dataset: bloodmnist, name: bloodmnist, resolution: 224}
  fairvlmed: {reader: fairvlmed, dataset: fairvlmed, drop_unknown: true, bins: {age: [60]}}
  isic: {reader: isic2019, dataset: isic2019, bins: {age: [60]}, tone: {degrees: 41}}
  milk:
    reader: milk10k
    dataset: milk10k
    pilot: {share: 0.15}
    split: {val: 0.08, test: 0.2}
    classes: [{name: benign, of: [BEN_OTH, BKL, DF, INF, NV, VASC]}, {name: malignant, of: [AKIEC, BCC, MAL_OTH, MEL, SCCKA]}]
  rsna: {reader: rsna, dataset: rsna, label: abnormal, split: {val: 0.1, test: 0.1}, bins: {age: [50]}}

text:  # docs/fedmme.md says how to serve this model with vLLM
  blood:
    reporters:
      describe:
        engine: server
        model: Qwen/Qwen2.5-VL-7B-Instruct
        revision: cc594898137f460bfe9f0759e9844b3ce807cfb5
        prompt: "This is a microscope image of a blood cell. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
      planted: {engine: planted, signal: 0.8}  # the positive control
    encoder: {weights: {model: google-bert/bert-base-uncased, revision: "86b5e0934494bd15c9632b12f734a8a67f723594"}}
  rsna:
    extends: blood
    reporters:
      describe:
        prompt: "This is a chest X-ray. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."

claims:  # the primary ones of `small` and `skin`
  fairmoe_higher_auc: {primary: true, published: 0.04, statement: Fair-MoE has a higher AUC than fine-tuned CLIP,
    parts: [fairmoe.b16.higher_auc, fairmoe.milk.higher_auc]}
  fairmoe_fairer: {primary: true, published: 60%, statement: Fair-MoE has a smaller gap between groups than fine-tuned CLIP,
    parts: [fairmoe.b16.smaller_gap, fairmoe.milk.smaller_gap]}
  fairmoe_groups_matter: {primary: true, published: 60%, statement: Fair-MoE has a smaller gap with the true groups than with shuffled ones,
    parts: [fairmoe.b16.true_groups, fairmoe.milk.true_groups]}
  skewprune_fairer: {primary: true, published: 23%, statement: SkewPrune narrows the gap between skin tones,
    parts: [skewprune.milk_vgg11.fairer, skewprune.milk_vit.fairer]}
  skewprune_beats_random: {primary: true, published: 23%, statement: SkewPrune narrows the gap more than random pruning does,
    parts: [skewprune.milk_vgg11.beats_random, skewprune.milk_vit.beats_random]}
  skewprune_keeps_auc: {primary: true, published: 0, statement: SkewPrune loses under 0.02 of AUC,
    parts: [skewprune.vgg11.keeps_auc, skewprune.vit_b16.keeps_auc, skewprune.milk_vgg11.keeps_auc, skewprune.milk_vit.keeps_auc]}
  fedmme_beats_ensemble: {primary: true, published: 0.09, statement: FedMME is more accurate than the vision-only ensemble,
    parts: [fedmme.blood.beats_ensemble, fedmme.rsna.beats_ensemble]}
  fedmme_beats_shuffled: {primary: true, published: 0.09, statement: FedMME is more accurate with the true reports than with shuffled ones,
    parts: [fedmme.blood.beats_shuffled, fedmme.rsna.beats_shuffled]}
  fedmme_beats_encoder: {primary: true, published: 0.09, statement: FedMME is more accurate with its reports than with a frozen image encoder in their place,
    parts: [fedmme.blood.beats_encoder, fedmme.rsna.beats_encoder]}

fedmme:
  blood:
    cohort: blood
    train:
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      save_weights: [fedmme]
      settings:
        side: {reporter: describe}
        partition: {alpha: 0.3}
        train: {epochs: 100, batch_size: 128, optimizer: sgd, lr: 0.001, weight_decay: 0.0005, lr_schedule: steps,
          select: accuracy, precision: bfloat16}
        image_size: 28  # the reporter sees 224 px, as the control `image_encoder` does, and each verdict says so
        backbone: {small_stem: true}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
        centred: {side: {kind: reports, centred: true}}
        shuffled: {side: {kind: shuffled}}
        image_encoder:
          side: {kind: image_encoder, encoder: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}}
        planted: {side: {kind: reports, centred: true, reporter: planted}}
        fedavg: {method: fedavg}
        moments:
          method: moments
          model: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}
          image_size: 224
    judge:
      metrics: [accuracy, balanced_accuracy, auc]
      compare: ["centred:ensemble", "fedmme:fedavg", "moments:fedmme", "moments:ensemble"]
      positive_control: {arm: planted, control: ensemble, metric: accuracy, margin: 0.02}
      claims:
        beats_ensemble:
          statement: FedMME has a higher accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy, margin: 0.02}]
        beats_shuffled:
          statement: FedMME has a higher accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: accuracy, margin: 0.02}]
        beats_encoder:
          statement: FedMME has a higher accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: accuracy, margin: 0.02}]
    published: {"": {fedmme: {accuracy: 0.8012}, ensemble: {accuracy: 0.7103}}}
  rsna:
    extends: blood
    cohort: rsna
    train:
      seeds: [0, 1, 2, 3, 4]
      settings:
        image_size: null
        class_weights: pooled
        moments: {balance: class}
        train: {augment: {flip: horizontal, crop: 0.5, brightness: 0.15, contrast: 0.1}}
        backbone: {small_stem: false, weights: {model: timm/resnet18.tv_in1k, revision: bbd144b3e5565108aad885f145491d11bc6ce807}}
    judge:
      positive_control: {arm: planted, control: ensemble, metric: balanced_accuracy, margin: 0.02}
      claims:
        beats_ensemble:
          statement: FedMME has a higher balanced accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: balanced_accuracy, margin: 0.02}]
        beats_shuffled:
          statement: FedMME has a higher balanced accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: balanced_accuracy, margin: 0.02}]
        beats_encoder:
          statement: FedMME has a higher balanced accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: balanced_accuracy, margin: 0.02}]

fairmoe:
  b16:
    cohort: fairvlmed
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [fairmoe]
      settings:
        prompts: [A photo of non-glaucoma, A photo of glaucoma]
        backbone:
          clip: ViT-B-16
          checkpoint: {model: timm/vit_base_patch16_clip_224.openai, revision: 977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d}
        train: {epochs: 10, batch_size: 32, optimizer: adam, lr: 1.0e-5, betas: [0.1, 0.1], eps: 1.0e-6,
          weight_decay: 6.0e-5, select: auc, precision: bfloat16}
      conditions:
        race: {attribute: race}
        gender: {attribute: gender}
        ethnicity: {attribute: ethnicity}
        language: {attribute: language}
      arms:
        zero_shot: {attribute: null, objective: zero_shot}
        probe: {attribute: null, objective: linear_probe}
        clip: {attribute: null}
        fairclip: {sinkhorn: {weight: 1.0e-7, form: official}}
        fairmoe:  # with weights at which the terms act
          experts: {layers: [embedding_image, embedding_text, feature_image, feature_text]}
          sinkhorn: {weight: 0.01, form: paper}
          variance: {weight: 1000}
        shuffled: {extends: fairmoe, shuffle_groups: true}
        balanced: {train: {balance: group_class}}
    judge:
      attributes: [race, gender, ethnicity, language]
      metrics: [auc, es_auc, positive_auc_gap, dpd, eod]
      posthoc: [fairclip]
      compare: ["fairclip:clip", "fairmoe:clip", "fairmoe:probe", "clip:zero_shot"]
      positive_control: {arm: balanced, control: clip, metric: positive_auc_gap, attribute: race, condition: race}
      tolerance: 0.05
      claims:
        higher_auc:
          statement: Fair-MoE has a higher AUC than fine-tuned CLIP
          comparisons: [{arm: fairmoe, control: clip, metric: auc, condition: race, margin: 0.01}]
        smaller_gap:
          statement: Fair-MoE has a smaller gap than fine-tuned CLIP
          comparisons: [{arm: fairmoe, control: clip, metric: positive_auc_gap, attribute: race, condition: race, margin: 30%}]
        true_groups:
          statement: Fair-MoE has a smaller gap with the true groups than with shuffled ones
          comparisons: [{arm: fairmoe, control: shuffled, metric: positive_auc_gap, attribute: race, condition: race, margin: 30%}]
        accuracy:
          statement: "Fair-MoE has a higher AUC than FairCLIP, whichever attribute it trains on"
          comparisons:
            - {arm: fairmoe, control: fairclip, metric: auc, margin: 0.01}
        all_attributes:
          statement: Fair-MoE is fairer than FairCLIP on all four attributes, with FairCLIP at its operating point
          comparisons:
            - {arm: fairmoe, control: fairclip, metric: es_auc, attribute: race, condition: race, margin: 0.01}
            - {arm: fairmoe, control: fairclip, metric: es_auc, attribute: gender, condition: gender, margin: 0.01}
            - {arm: fairmoe, control: fairclip, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}
            - {arm: fairmoe, control: fairclip, metric: es_auc, attribute: language, condition: language, margin: 0.01}
            - {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: race, condition: race, margin: 0.015}
            - {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: gender, condition: gender, margin: 0.015}
            - {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: ethnicity, condition: ethnicity, margin: 0.015}
            - {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: language, condition: language, margin: 0.015}
        groups_matter:
          statement: Fair-MoE does better with the true groups than with shuffled ones
          comparisons:
            - {arm: fairmoe, control: shuffled, metric: es_auc, attribute: race, condition: race, margin: 0.01}
            - {arm: fairmoe, control: shuffled, metric: es_auc, attribute: gender, condition: gender, margin: 0.01}
            - {arm: fairmoe, control: shuffled, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}
            - {arm: fairmoe, control: shuffled, metric: es_auc, attribute: language, condition: language, margin: 0.01}
    published:
      race:
        clip: {es_auc race: 0.6267, auc: 0.677, dpd race: 0.1457, eod race: 0.1847}
        fairclip: {es_auc race: 0.6117, auc: 0.6747, dpd race: 0.1016, eod race: 0.1144}
        fairmoe: {es_auc race: 0.6963, auc: 0.7193, dpd race: 0.0725, eod race: 0.0743}
      gender:
        clip: {es_auc gender: 0.633, auc: 0.677, dpd gender: 0.0279, eod gender: 0.0752}
        fairclip: {es_auc gender: 0.6443, auc: 0.6847, dpd gender: 0.025, eod gender: 0.0498}
        fairmoe: {es_auc gender: 0.6807, auc: 0.7197, dpd gender: 0.0191, eod gender: 0.0353}
      ethnicity:
        clip: {es_auc ethnicity: 0.6487, auc: 0.7063, dpd ethnicity: 0.0753, eod ethnicity: 0.1483}
        fairclip: {es_auc ethnicity: 0.6143, auc: 0.6733, dpd ethnicity: 0.1054, eod ethnicity: 0.1793}
        fairmoe: {es_auc ethnicity: 0.6517, auc: 0.6977, dpd ethnicity: 0.0852, eod ethnicity: 0.0842}
      language:
        clip: {es_auc language: 0.601, auc: 0.677, dpd language: 0.135, eod language: 0.164}
        fairclip: {es_auc language: 0.5797, auc: 0.6807, dpd language: 0.1096, eod language: 0.1425}
        fairmoe: {es_auc language: 0.636, auc: 0.7387, dpd language: 0.0748, eod language: 0.123}
  milk:  # here is a gap that balancing closes
    extends: b16
    cohort: milk
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [skin]
      save_weights: []
      settings: {text: prompts, prompts: [a dermoscopic image of a benign lesion, a dermoscopic image of a skin cancer]}
      conditions: {race: null, gender: null, ethnicity: null, language: null, skin: {attribute: skin}}
    judge:
      attributes: [skin]
      positive_control: {attribute: skin, condition: skin}
      claims:
        accuracy: null
        all_attributes: null
        groups_matter: null
        higher_auc: {comparisons: [{arm: fairmoe, control: clip, metric: auc, condition: skin, margin: 0.01}]}
        smaller_gap: {comparisons: [{arm: fairmoe, control: clip, metric: positive_auc_gap, attribute: skin, condition: skin, margin: 30%}]}
        true_groups: {comparisons: [{arm: fairmoe, control: shuffled, metric: positive_auc_gap, attribute: skin, condition: skin, margin: 30%}]}

skewprune:
  milk_vgg11:  # ISIC has hardly any dark skin, and here is a gap that balancing closes
    cohort: milk
    train:
      seeds: [0, 1]
      folds: 5
      stratify: [skin]
      settings:
        attribute: skin
        network: {family: vgg11, pretrained: true}
        train: {epochs: 10, batch_size: 64, lr: 0.0001, select: auc, augment: {flip: both, rotate: 180}, precision: bfloat16}
        finetune: {epochs: 5, batch_size: 64, lr: 1.0e-5, augment: {flip: both, rotate: 180}, precision: bfloat16}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 300}
        random: {extends: skewprune, rule: random, mechanism_cases: 0}
        balanced: {finetune: {balance: group_class}}
    judge:
      attributes: [skin]
      metrics: [auc, positive_auc, eopp1, eodd]
      positive_control: {arm: balanced, control: unpruned, metric: positive_auc_gap, attribute: skin}
      tolerance: 0.05
      claims:
        fairer:
          statement: SkewPrune narrows the gap between skin tones
          comparisons: [{arm: skewprune, control: unpruned, metric: positive_auc_gap, attribute: skin, margin: 23%}]
        beats_random:
          statement: SkewPrune narrows the gap more than random pruning of the same size does
          comparisons: [{arm: skewprune, control: random, metric: positive_auc_gap, attribute: skin, margin: 23%}]
        keeps_auc:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons: [{arm: skewprune, control: unpruned, metric: auc, expect: no_worse, margin: 0.02}]
  milk_vit:
    extends: milk_vgg11
    cohort: milk
    train:
      settings:
        network: {family: vit, weights: {model: google/vit-base-patch16-224, revision: "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"}}
        train: {lr: 3.0e-5}
      arms: {skewprune: {prune: [patches, heads], freeze_embedding: true}}
  vgg11:
    cohort: isic
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [skewprune]
      settings:
        attribute: tone
        network: {family: vgg11, pretrained: true}
        train: {epochs: 30, batch_size: 64, lr: 0.0001, balance: class, select: macro_f1,
          augment: {flip: both, rotate: 180}, precision: bfloat16}
        finetune: {epochs: 10, batch_size: 64, lr: 1.0e-5, balance: class, select: macro_f1,
          augment: {flip: both, rotate: 180}, precision: bfloat16}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 500}
        random: {extends: skewprune, rule: random, mechanism_cases: 0}
        magnitude: {extends: random, rule: magnitude}
        balanced: {finetune: {balance: group_class}}
    judge:
      attributes: [tone, sex]
      metrics: [auc, macro_f1, eopp1, eodd]
      compare: ["skewprune:balanced"]
      positive_control: {arm: balanced, control: unpruned, metric: eopp1, attribute: tone}
      claims:  # the paper gains 0.015 of EOpp1 in VGG11 and 0.012 in the ViT, and loses under 0.01 of F1
        fairer:
          statement: "SkewPrune narrows the skin-tone gap, against the unpruned model with equal fine-tuning"
          comparisons:
            - {arm: skewprune, control: unpruned, metric: eopp1, attribute: tone, margin: 0.012}
        skewness_matters:
          statement: SkewPrune narrows the skin-tone gap more than random and magnitude pruning of the same size
          comparisons:
            - {arm: skewprune, control: random, metric: eopp1, attribute: tone, margin: 0.012}
            - {arm: skewprune, control: magnitude, metric: eopp1, attribute: tone, margin: 0.012}
        accuracy:
          statement: "SkewPrune keeps or raises the unpruned model's macro-F1"
          comparisons:
            - {arm: skewprune, control: unpruned, metric: macro_f1, margin: 0.01, expect: no_worse}
        keeps_auc:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons: [{arm: skewprune, control: unpruned, metric: auc, expect: no_worse, margin: 0.02}]
    published:
      "": {unpruned: {eopp1 tone: 0.0666, eodd tone: 0.0776}, skewprune: {eopp1 tone: 0.0511, eodd tone: 0.061}}
  vit_b16:
    extends: vgg11
    cohort: isic
    train:
      settings:
        network:
          family: vit
          weights: {model: google/vit-base-patch16-224, revision: "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"}
        train: {lr: 3.0e-5}
        finetune: {lr: 3.0e-6}
      arms:
        skewprune: {prune: [patches, heads], freeze_embedding: true}
    published:
      "": {unpruned: {eopp1 tone: 0.0742, eodd tone: 0.0822}, skewprune: {eopp1 tone: 0.0624, eodd tone: 0.0711}}
