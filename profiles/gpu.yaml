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
  rsna:
    - {name: rsna, kaggle_competition: rsna-pneumonia-detection-challenge, gigabytes: 4}

cohorts:
  blood: {reader: medmnist, dataset: bloodmnist, name: bloodmnist, resolution: 224}
  fairvlmed: {reader: fairvlmed, dataset: fairvlmed, drop_unknown: true, bins: {age: [60]}}
  isic: {reader: isic2019, dataset: isic2019, bins: {age: [60]}, tone: {degrees: 41}}
  rsna: {reader: rsna, dataset: rsna, label: abnormal, split: {val: 0.1, test: 0.1}, bins: {age: [50]}}

text:  # docs/reports.md says how to serve this model with vLLM
  blood:
    reporters:
      describe:
        engine: server
        model: Qwen/Qwen2.5-VL-7B-Instruct
        revision: cc594898137f460bfe9f0759e9844b3ce807cfb5
        prompt: "This is a microscope image of a blood cell. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
      planted: {engine: planted, signal: 0.5}  # the positive control
    encoder: {weights: {model: google-bert/bert-base-uncased, revision: "86b5e0934494bd15c9632b12f734a8a67f723594"}}
  rsna:
    extends: blood
    reporters:
      describe:
        prompt: "This is a chest X-ray. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."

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
          comparisons:
            - {arm: fedmme, control: ensemble, metric: accuracy, margin: 0.02}
        reports_matter:
          statement: The reports add something that shuffled reports and a frozen image encoder do not
          comparisons:
            - {arm: fedmme, control: shuffled, metric: accuracy, margin: 0.02}
            - {arm: fedmme, control: image_encoder, metric: accuracy, margin: 0.02}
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
          comparisons:
            - {arm: fedmme, control: ensemble, metric: balanced_accuracy, margin: 0.02}
        reports_matter:
          comparisons:
            - {arm: fedmme, control: shuffled, metric: balanced_accuracy, margin: 0.02}
            - {arm: fedmme, control: image_encoder, metric: balanced_accuracy, margin: 0.02}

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
    judge:
      attributes: [race, gender, ethnicity, language]
      metrics: [auc, es_auc, dpd, eod]
      posthoc: [fairclip]
      compare: ["fairclip:clip", "fairmoe:clip", "fairmoe:probe", "clip:zero_shot"]
      positive_control: {arm: clip, metric: auc, condition: race, target: 0.5}
      claims:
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

skewprune:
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
      positive_control: {arm: unpruned, metric: auc, target: 0.5}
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
