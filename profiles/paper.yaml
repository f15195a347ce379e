# yaml-language-server: $schema=params.schema.json
# The full data sets and the published models: for GPUs. Run `fairtrial plan` first, and delete what you do not need.
# Where a paper gives no value, the setting is ours: docs/fairmoe.md, skewprune.md and fedmme.md say which.
# `extends` takes over another entry, so a change to that entry reaches all that extend it: see docs/params.md.
profile: paper

downloads:
  aptos:
    - {name: aptos, kaggle_competition: aptos2019-blindness-detection, gigabytes: 10}
  bloodmnist:
    - name: bloodmnist_224.npz
      url: "https://zenodo.org/records/10519652/files/bloodmnist_224.npz?download=1"
      md5: b718ff6835fcbdb22ba9eacccd7b2601
      gigabytes: 1.5
  dermamnist:
    - name: dermamnist_224.npz
      url: "https://zenodo.org/records/10519652/files/dermamnist_224.npz?download=1"
      md5: "8974907d8e169bef5f5b96bc506ae45d"
      gigabytes: 1.1
    - name: dermamnist_index.csv
      url: "https://raw.githubusercontent.com/kakumarabhishek/Corrected-Skin-Image-Datasets/d15d70dc445c7f5960d8376f89512ea9079c4222/DermaMNIST/DermaMNIST_Analysis/dermamnist_split_info.csv"
    - {name: HAM10000_metadata.csv, kaggle_dataset: kmader/skin-cancer-mnist-ham10000, path: HAM10000_metadata.csv}
  eyepacs:
    - {name: eyepacs, kaggle_competition: diabetic-retinopathy-detection, gigabytes: 88}
    - name: retinopathy_solution.csv
      url: "https://storage.googleapis.com/kaggle-forum-message-attachments/90528/2877/retinopathy_solution.csv"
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
  fairvlmed: {reader: fairvlmed, dataset: fairvlmed, drop_unknown: true, bins: {age: [60]}}
  isic: {reader: isic2019, dataset: isic2019, bins: {age: [60]}, tone: {degrees: 41}}
  blood: {reader: medmnist, dataset: bloodmnist, name: bloodmnist, resolution: 224}
  blood_llama: {extends: blood, dataset: bloodmnist}
  derma:
    reader: medmnist
    dataset: dermamnist
    name: dermamnist
    resolution: 224
    lesion_index: dermamnist_index.csv
    official_split: false
    split: {val: 0.1, test: 0.2}
    bins: {age: [60]}
  rsna: {reader: rsna, dataset: rsna, label: abnormal, split: {val: 0.1, test: 0.1}, bins: {age: [50]}}
  rsna_leaky: {reader: rsna, dataset: rsna, label: abnormal, leaky_recipe: true, split: {val: 0.1}, bins: {age: [50]}}
  eyepacs: {reader: eyepacs, dataset: eyepacs, official_split: true, split: {val: 0.1}, unreadable_images: skip}
  aptos: {reader: aptos, dataset: aptos, split: {val: 0.1, test: 0.3}}

text:  # vLLM no longer runs the paper's reporter, so Qwen stands in for it: docs/fedmme.md says how to serve it
  blood:
    extends: derma
    reporters:
      describe:
        prompt: "This is a microscope image of a blood cell. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
      classify:
        engine: server
        model: Qwen/Qwen2.5-VL-7B-Instruct
        revision: cc594898137f460bfe9f0759e9844b3ce807cfb5
        prompt: "This is a microscope image of a blood cell. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Then name the likeliest of: {classes}."
  blood_llama:  # the paper's own reporter, in this process and over all visible GPUs
    reporters:
      describe:
        engine: transformers
        weights: {model: meta-llama/Llama-3.2-11B-Vision-Instruct, revision: 9eb2daaa8597bf192a8b0e73f848f3a102794df5}
        precision: bfloat16
        prompt: "This is a microscope image of a blood cell. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
    encoder: {weights: {model: google-bert/bert-base-uncased, revision: "86b5e0934494bd15c9632b12f734a8a67f723594"}}
  derma:
    reporters:
      describe:
        engine: server
        model: Qwen/Qwen2.5-VL-7B-Instruct
        revision: cc594898137f460bfe9f0759e9844b3ce807cfb5
        prompt: "This is a dermoscopic image. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
      planted: {engine: planted, signal: 0.8}  # the positive control
    encoder: {weights: {model: google-bert/bert-base-uncased, revision: "86b5e0934494bd15c9632b12f734a8a67f723594"}}
  rsna:
    extends: derma
    reporters:
      describe:
        prompt: "This is a chest X-ray. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
  rsna_leaky: {extends: rsna}
  eyepacs:
    extends: derma
    reporters:
      describe:
        prompt: "This is a fundus photograph. Describe what is visible, including shape, colour, texture and any unusual finding, in at most 120 words. Do not give a diagnosis."
  aptos: {extends: eyepacs}

claims:  # the primary ones of `small` and `skin`, on the papers' own data sets
  fairmoe_higher_auc: {primary: true, published: 0.04, statement: Fair-MoE has a higher AUC than fine-tuned CLIP,
    parts: [fairmoe.b16.higher_auc, fairmoe.l14.higher_auc]}
  fairmoe_fairer: {primary: true, published: 60%, statement: Fair-MoE has a smaller gap between groups than fine-tuned CLIP,
    parts: [fairmoe.b16.smaller_gap, fairmoe.l14.smaller_gap]}
  fairmoe_groups_matter: {primary: true, published: 60%, statement: Fair-MoE has a smaller gap with the true groups than with shuffled ones,
    parts: [fairmoe.b16.true_groups, fairmoe.l14.true_groups]}
  skewprune_fairer: {primary: true, published: 23%, statement: SkewPrune narrows the gap between skin tones,
    parts: [skewprune.vgg11.smaller_gap, skewprune.vit_b16.smaller_gap]}
  skewprune_beats_random: {primary: true, published: 23%, statement: SkewPrune narrows the gap more than random pruning does,
    parts: [skewprune.vgg11.beats_random, skewprune.vit_b16.beats_random]}
  skewprune_keeps_auc: {primary: true, published: 0, statement: SkewPrune loses under 0.02 of AUC,
    parts: [skewprune.vgg11.keeps_auc, skewprune.vit_b16.keeps_auc]}
  fedmme_beats_ensemble: {primary: true, published: 0.09, statement: FedMME is more accurate than the vision-only ensemble,
    parts: [fedmme.blood.beats_ensemble, fedmme.derma.beats_ensemble, fedmme.rsna.beats_ensemble, fedmme.eyepacs.beats_ensemble]}
  fedmme_beats_shuffled: {primary: true, published: 0.09, statement: FedMME is more accurate with the true reports than with shuffled ones,
    parts: [fedmme.blood.beats_shuffled, fedmme.derma.beats_shuffled, fedmme.rsna.beats_shuffled, fedmme.eyepacs.beats_shuffled]}
  fedmme_beats_encoder: {primary: true, published: 0.09, statement: FedMME is more accurate with its reports than with a frozen image encoder in their place,
    parts: [fedmme.blood.beats_encoder, fedmme.derma.beats_encoder, fedmme.rsna.beats_encoder, fedmme.eyepacs.beats_encoder]}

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
        clip: {attribute: null, epoch_scores: true}
        supervised: {attribute: null, text: prompts}
        fairclip: {sinkhorn: {form: official}, sweep: {by: es_auc, values: {sinkhorn.weight: [1.0e-7, 1.0e-6]}}, epoch_scores: true}
        fairclip_paper: {sinkhorn: {form: paper}, sweep: {by: es_auc, values: {sinkhorn.weight: [0.001, 0.01, 0.1]}}}
        resampling: {train: {balance: group}}
        balanced: {train: {balance: group_class}}
        group_dro: {train: {group_dro: 0.01}}
        fairmoe:  # with weights at which the terms act; at the published ones, its controls would equal it
          experts: {layers: [embedding_image, embedding_text, feature_image, feature_text]}
          sinkhorn: {weight: 0.01, form: paper}
          variance: {weight: 1000}
          epoch_scores: true
        published: {extends: fairmoe, sinkhorn: {weight: 1.0e-7, form: official}, variance: {weight: 0.0001}}
        released:
          experts: {layers: [embedding_image, embedding_text, feature_image, feature_text], capacity_tokens: 197,
            relu: true, subtract_input: true, copy_block: 11, untrained: [feature_image]}
          sinkhorn: {weight: 0.0001, form: official}
          variance: {weight: 0.0001, layers: [embedding_text, feature_text], form: averaged, reward: true}
          group_batch_size: 64
        no_variance: {extends: fairmoe, epoch_scores: false, variance: {weight: 0}}
        no_sinkhorn: {extends: fairmoe, epoch_scores: false, sinkhorn: {weight: 0}}
        no_variance_embedding_image: {extends: fairmoe, epoch_scores: false, variance: {layers: [embedding_text, feature_image, feature_text]}}
        no_variance_embedding_text: {extends: fairmoe, epoch_scores: false, variance: {layers: [embedding_image, feature_image, feature_text]}}
        no_variance_feature_image: {extends: fairmoe, epoch_scores: false, variance: {layers: [embedding_image, embedding_text, feature_text]}}
        no_variance_feature_text: {extends: fairmoe, epoch_scores: false, variance: {layers: [embedding_image, embedding_text, feature_image]}}
        no_embedding_experts: {extends: fairmoe, epoch_scores: false, experts: {layers: [feature_image, feature_text]}}
        no_feature_experts: {extends: fairmoe, epoch_scores: false, experts: {layers: [embedding_image, embedding_text]}}
        no_text_experts: {extends: fairmoe, epoch_scores: false, experts: {layers: [embedding_image, feature_image]}}
        no_image_experts: {extends: fairmoe, epoch_scores: false, experts: {layers: [embedding_text, feature_text]}}
        shuffled: {extends: fairmoe, epoch_scores: false, shuffle_groups: true}
        dense: {extends: fairmoe, epoch_scores: false, experts: {dense: true}}
        no_capacity: {extends: fairmoe, epoch_scores: false, experts: {capacity_factor: null}}
        random_drop: {extends: fairmoe, epoch_scores: false, experts: {drop: random}}
        swept: {extends: fairmoe, epoch_scores: false, sweep: {by: es_auc, values: {variance.weight: [100, 1000, 10000]}}}
    judge:
      attributes: [race, gender, ethnicity, language]
      metrics: [auc, es_auc, positive_auc_gap, dpd, eod]
      posthoc: [clip, fairclip]
      compare: ["fairclip:clip", "fairmoe:zero_shot", "fairmoe:probe", "fairmoe:supervised", "fairmoe:fairclip_paper",
        "fairmoe:resampling", "fairmoe:group_dro", "fairmoe:released", "fairmoe:no_variance", "fairmoe:no_sinkhorn",
        "fairmoe:no_variance_embedding_image", "fairmoe:no_variance_embedding_text",
        "fairmoe:no_variance_feature_image", "fairmoe:no_variance_feature_text", "fairmoe:no_embedding_experts",
        "fairmoe:no_feature_experts", "fairmoe:no_text_experts", "fairmoe:no_image_experts", "fairmoe:no_capacity",
        "fairmoe:random_drop", "fairmoe:swept", "published:clip", "published:fairclip"]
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
          comparisons: [{arm: fairmoe, control: fairclip, metric: auc, margin: 0.01}]
        all_attributes:
          statement: Fair-MoE is fairer than FairCLIP on all four attributes
          comparisons: [{arm: fairmoe, control: fairclip, metric: es_auc, attribute: race, condition: race, margin: 0.01}, {arm: fairmoe, control: fairclip, metric: dpd, attribute: race, condition: race},
            {arm: fairmoe, control: fairclip, metric: eod, attribute: race, condition: race}, {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: race, condition: race},
            {arm: fairmoe, control: fairclip, metric: es_auc, attribute: gender, condition: gender, margin: 0.01}, {arm: fairmoe, control: fairclip, metric: dpd, attribute: gender, condition: gender},
            {arm: fairmoe, control: fairclip, metric: eod, attribute: gender, condition: gender}, {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: gender, condition: gender},
            {arm: fairmoe, control: fairclip, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}, {arm: fairmoe, control: fairclip, metric: dpd, attribute: ethnicity, condition: ethnicity},
            {arm: fairmoe, control: fairclip, metric: eod, attribute: ethnicity, condition: ethnicity}, {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: ethnicity, condition: ethnicity},
            {arm: fairmoe, control: fairclip, metric: es_auc, attribute: language, condition: language, margin: 0.01}, {arm: fairmoe, control: fairclip, metric: dpd, attribute: language, condition: language},
            {arm: fairmoe, control: fairclip, metric: eod, attribute: language, condition: language}, {arm: fairmoe, control: fairclip+at_fairmoe, metric: eod, attribute: language, condition: language}]
        beats_clip:
          statement: Fair-MoE has a higher ES-AUC than fine-tuned CLIP on all four attributes
          comparisons: [{arm: fairmoe, control: clip, metric: es_auc, attribute: race, condition: race, margin: 0.01}, {arm: fairmoe, control: clip, metric: es_auc, attribute: gender, condition: gender, margin: 0.01},
            {arm: fairmoe, control: clip, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}, {arm: fairmoe, control: clip, metric: es_auc, attribute: language, condition: language, margin: 0.01}]
        mechanism:
          statement: "The gain needs the true groups and the experts, and not just more parameters"
          comparisons: [{arm: fairmoe, control: shuffled, metric: es_auc, attribute: race, condition: race, margin: 0.01}, {arm: fairmoe, control: shuffled, metric: es_auc, attribute: gender, condition: gender, margin: 0.01},
            {arm: fairmoe, control: shuffled, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}, {arm: fairmoe, control: shuffled, metric: es_auc, attribute: language, condition: language, margin: 0.01},
            {arm: fairmoe, control: dense, metric: es_auc, attribute: race, condition: race, margin: 0.01}, {arm: fairmoe, control: dense, metric: es_auc, attribute: gender, condition: gender, margin: 0.01},
            {arm: fairmoe, control: dense, metric: es_auc, attribute: ethnicity, condition: ethnicity, margin: 0.01}, {arm: fairmoe, control: dense, metric: es_auc, attribute: language, condition: language, margin: 0.01}]
    published:
      race:
        clip: {es_auc race: 0.6267, auc: 0.677, dpd race: 0.1457, eod race: 0.1847}
        fairclip: {es_auc race: 0.6117, auc: 0.6747, dpd race: 0.1016, eod race: 0.1144}
        no_variance: {es_auc race: 0.6997, auc: 0.7267, dpd race: 0.0319, eod race: 0.0948}
        fairmoe: {es_auc race: 0.6963, auc: 0.7193, dpd race: 0.0725, eod race: 0.0743}
      gender:
        clip: {es_auc gender: 0.633, auc: 0.677, dpd gender: 0.0279, eod gender: 0.0752}
        fairclip: {es_auc gender: 0.6443, auc: 0.6847, dpd gender: 0.025, eod gender: 0.0498}
        no_variance: {es_auc gender: 0.6763, auc: 0.7137, dpd gender: 0.0314, eod gender: 0.077}
        fairmoe: {es_auc gender: 0.6807, auc: 0.7197, dpd gender: 0.0191, eod gender: 0.0353}
      ethnicity:
        clip: {es_auc ethnicity: 0.6487, auc: 0.7063, dpd ethnicity: 0.0753, eod ethnicity: 0.1483}
        fairclip: {es_auc ethnicity: 0.6143, auc: 0.6733, dpd ethnicity: 0.1054, eod ethnicity: 0.1793}
        no_variance: {es_auc ethnicity: 0.667, auc: 0.6917, dpd ethnicity: 0.0694, eod ethnicity: 0.0958}
        fairmoe: {es_auc ethnicity: 0.6517, auc: 0.6977, dpd ethnicity: 0.0852, eod ethnicity: 0.0842}
      language:
        clip: {es_auc language: 0.601, auc: 0.677, dpd language: 0.135, eod language: 0.164}
        fairclip: {es_auc language: 0.5797, auc: 0.6807, dpd language: 0.1096, eod language: 0.1425}
        no_variance: {es_auc language: 0.6247, auc: 0.7253, dpd language: 0.1197, eod language: 0.232}
        fairmoe: {es_auc language: 0.636, auc: 0.7387, dpd language: 0.0748, eod language: 0.123}
  l14:
    extends: b16
    cohort: fairvlmed
    train:
      settings:
        backbone:
          clip: ViT-L-14
          checkpoint: {model: timm/vit_large_patch14_clip_224.openai, revision: 18d0535469bb561bf468d76c1d73aa35156c922b}
          gradient_checkpointing: true
    published:
      race:
        clip: {es_auc race: 0.6683, auc: 0.7063, dpd race: 0.1169, eod race: 0.1513}
        fairclip: {es_auc race: 0.6753, auc: 0.7157, dpd race: 0.1601, eod race: 0.1703}
        no_variance: {es_auc race: 0.6553, auc: 0.671, dpd race: 0.1337, eod race: 0.1324}
        fairmoe: {es_auc race: 0.7253, auc: 0.7393, dpd race: 0.0263, eod race: 0.0425}
      gender:
        clip: {es_auc gender: 0.663, auc: 0.7063, dpd gender: 0.0313, eod gender: 0.0756}
        fairclip: {es_auc gender: 0.6737, auc: 0.708, dpd gender: 0.0211, eod gender: 0.0524}
        no_variance: {es_auc gender: 0.6433, auc: 0.6867, dpd gender: 0.0425, eod gender: 0.0722}
        fairmoe: {es_auc gender: 0.6997, auc: 0.7497, dpd gender: 0.0294, eod gender: 0.0733}
      ethnicity:
        clip: {es_auc ethnicity: 0.6413, auc: 0.6937, dpd ethnicity: 0.0874, eod ethnicity: 0.0913}
        fairclip: {es_auc ethnicity: 0.6423, auc: 0.6923, dpd ethnicity: 0.1537, eod ethnicity: 0.1577}
        no_variance: {es_auc ethnicity: 0.6657, auc: 0.716, dpd ethnicity: 0.1172, eod ethnicity: 0.1597}
        fairmoe: {es_auc ethnicity: 0.671, auc: 0.728, dpd ethnicity: 0.0879, eod ethnicity: 0.139}
      language:
        clip: {es_auc language: 0.599, auc: 0.6937, dpd language: 0.1727, eod language: 0.2017}
        fairclip: {es_auc language: 0.6357, auc: 0.724, dpd language: 0.0821, eod language: 0.11}
        no_variance: {es_auc language: 0.6233, auc: 0.6517, dpd language: 0.1043, eod language: 0.0965}
        fairmoe: {es_auc language: 0.638, auc: 0.7137, dpd language: 0.1567, eod language: 0.2363}

skewprune:
  vgg11:
    cohort: isic
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [skewprune]
      settings:
        network: {family: vgg11, pretrained: true}
        train: {epochs: 30, batch_size: 64, lr: 0.0001, balance: class, select: macro_f1,
          augment: {flip: both, rotate: 180}, precision: bfloat16}
        finetune: {epochs: 10, batch_size: 64, lr: 1.0e-5, balance: class, select: macro_f1,
          augment: {flip: both, rotate: 180}, precision: bfloat16}
      conditions:
        tone: {attribute: tone}
        sex: {attribute: sex}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], mechanism_cases: 500}
        random: {prune: [channels], rule: random}
        magnitude: {prune: [channels], rule: magnitude}
        activation: {prune: [channels], rule: activation}
        highest_skew: {prune: [channels], rule: highest_skew}
        last_layer: {prune: [channels], scoring: {layers: last}}
        scp: {method: scp}
        scp_matched: {prune: [channels], rule: snnl}
        resampling: {finetune: {balance: group_class}}
        group_dro: {finetune: {group_dro: 0.01}}
        fairprune: {method: fairprune, sweep: {by: fair_f1, values: {fairprune.beta: [0.2, 0.33], fairprune.ratio: [0.35, 0.5]}}}
    judge:
      attributes: [tone, tone_bevan, sex, age]
      metrics: [auc, macro_f1, eopp0, eopp1, eodd]
      compare: ["skewprune:last_layer", "skewprune:scp", "skewprune:scp_matched", "skewprune:resampling",
        "skewprune:group_dro", "skewprune:fairprune"]
      positive_control: {arm: resampling, control: unpruned, metric: positive_auc_gap, attribute: tone, condition: tone}
      claims:
        smaller_gap:
          statement: SkewPrune narrows the gap between skin tones
          comparisons: [{arm: skewprune, control: unpruned, metric: positive_auc_gap, attribute: tone, condition: tone, margin: 23%}]
        beats_random:
          statement: SkewPrune narrows the gap more than random pruning of the same size does
          comparisons: [{arm: skewprune, control: random, metric: positive_auc_gap, attribute: tone, condition: tone, margin: 23%}]
        keeps_auc:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons: [{arm: skewprune, control: unpruned, metric: auc, condition: tone, expect: no_worse, margin: 0.02}]
        fairer:
          statement: "SkewPrune narrows the skin-tone gaps, against the unpruned model with equal fine-tuning"
          comparisons: [{arm: skewprune, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: skewprune, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        skewness_matters:
          statement: SkewPrune narrows the skin-tone gap more than every control of the same size
          comparisons: [{arm: skewprune, control: random, metric: eopp1, attribute: tone, condition: tone}, {arm: skewprune, control: magnitude, metric: eopp1, attribute: tone, condition: tone},
            {arm: skewprune, control: activation, metric: eopp1, attribute: tone, condition: tone}, {arm: skewprune, control: highest_skew, metric: eopp1, attribute: tone, condition: tone}]
        accuracy:
          statement: "SkewPrune keeps or raises the unpruned model's macro-F1"
          comparisons: [{arm: skewprune, control: unpruned, metric: macro_f1, condition: tone, margin: 0.01, expect: no_worse}]
    published:
      tone: {unpruned: {eopp1 tone: 0.0666, eodd tone: 0.0776}, skewprune: {eopp1 tone: 0.0511, eodd tone: 0.061}}
  vit_b16:
    extends: vgg11
    cohort: isic
    train:
      save_weights: [patches_heads_frozen]
      settings:
        network:
          family: vit
          weights: {model: google/vit-base-patch16-224, revision: "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"}
        train: {lr: 3.0e-5}
        finetune: {lr: 3.0e-6}
      arms:
        skewprune: null
        last_layer: null
        scp: null
        scp_matched: null
        patches: {prune: [patches]}
        heads: {prune: [heads]}
        patches_frozen: {prune: [patches], freeze_embedding: true}
        patches_heads: {prune: [patches, heads]}
        patches_heads_frozen: {prune: [patches, heads], freeze_embedding: true, mechanism_cases: 500}
        frozen_only: {freeze_embedding: true}
        random: {prune: [patches, heads], freeze_embedding: true}  # these four inherit their `rule`
        magnitude: {prune: [patches, heads], freeze_embedding: true}
        activation: {prune: [patches, heads], freeze_embedding: true}
        highest_skew: {prune: [patches, heads], freeze_embedding: true}
    judge:
      compare: ["patches_heads_frozen:patches", "patches_heads_frozen:heads", "patches_heads_frozen:patches_frozen",
        "patches_heads_frozen:patches_heads", "patches_heads_frozen:frozen_only", "patches_heads_frozen:resampling",
        "patches_heads_frozen:group_dro", "patches_heads_frozen:fairprune"]
      claims:
        fairer: null
        smaller_gap: {comparisons: [{arm: patches_heads_frozen, control: unpruned, metric: positive_auc_gap, attribute: tone, condition: tone, margin: 23%}]}
        beats_random: {comparisons: [{arm: patches_heads_frozen, control: random, metric: positive_auc_gap, attribute: tone, condition: tone, margin: 23%}]}
        keeps_auc:
          statement: SkewPrune loses under 0.02 of the unpruned model's AUC
          comparisons: [{arm: patches_heads_frozen, control: unpruned, metric: auc, condition: tone, expect: no_worse, margin: 0.02}]
        patches_heads_frozen:
          statement: "The pattern patches_heads_frozen narrows the skin-tone gaps, against the unpruned model"
          comparisons: [{arm: patches_heads_frozen, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: patches_heads_frozen, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        patches_heads:
          statement: "The pattern patches_heads narrows the skin-tone gaps, against the unpruned model"
          comparisons: [{arm: patches_heads, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: patches_heads, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        patches_frozen:
          statement: "The pattern patches_frozen narrows the skin-tone gaps, against the unpruned model"
          comparisons: [{arm: patches_frozen, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: patches_frozen, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        heads:
          statement: "The pattern heads narrows the skin-tone gaps, against the unpruned model"
          comparisons: [{arm: heads, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: heads, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        patches:
          statement: "The pattern patches narrows the skin-tone gaps, against the unpruned model"
          comparisons: [{arm: patches, control: unpruned, metric: eopp1, attribute: tone, condition: tone}, {arm: patches, control: unpruned, metric: eodd, attribute: tone, condition: tone}]
        skewness_matters:
          statement: SkewPrune narrows the skin-tone gap more than every control of the same size
          comparisons: [{arm: patches_heads_frozen, control: random, metric: eopp1, attribute: tone, condition: tone}, {arm: patches_heads_frozen, control: magnitude, metric: eopp1, attribute: tone, condition: tone},
            {arm: patches_heads_frozen, control: activation, metric: eopp1, attribute: tone, condition: tone}, {arm: patches_heads_frozen, control: highest_skew, metric: eopp1, attribute: tone, condition: tone}]
        accuracy:
          statement: "SkewPrune keeps or raises the unpruned model's macro-F1"
          comparisons: [{arm: patches_heads_frozen, control: unpruned, metric: macro_f1, condition: tone, margin: 0.01, expect: no_worse}]
    published:
      tone:
        unpruned: {eopp1 tone: 0.0742, eodd tone: 0.0822}
        patches_heads_frozen: {eopp1 tone: 0.0624, eodd tone: 0.0711}

fedmme:
  blood:
    cohort: blood
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [fedmme]
      settings:
        side: {reporter: describe}
        train: {epochs: 100, batch_size: 128, optimizer: sgd, lr: 0.001, weight_decay: 0.0005, lr_schedule: steps,
          select: accuracy, precision: bfloat16}
        image_size: 28  # the reporter sees 224 px, as the control `image_encoder` does, and each verdict says so
        backbone: {small_stem: true}
      conditions: {alpha_06: {partition: {alpha: 0.6}}, alpha_03: {partition: {alpha: 0.3}}, alpha_01: {partition: {alpha: 0.1}}}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
        centred: {side: {kind: reports, centred: true}}
        constant: {side: {kind: constant}}
        shuffled: {side: {kind: shuffled}}
        random_vectors: {side: {kind: random}}
        text_only: {side: {kind: reports}, vision: false}
        image_encoder:
          side: {kind: image_encoder, encoder: {model: facebook/dinov2-small, revision: ed25f3a31f01632728cabb09d1542f84ab7b0056}}
        planted: {side: {kind: reports, centred: true, reporter: planted}}
        soft_vote: {side: {kind: reports}, vote: soft}
        fedavg: {method: fedavg}
        single: {method: single}
        majority: {method: majority}
        pooled: {method: pooled, partition: {alpha: 0.3}}
        fedavg_rounds: {method: fedavg, rounds: 20}
    judge:
      metrics: [accuracy, balanced_accuracy, auc]
      compare: ["centred:ensemble", "fedmme:random_vectors", "fedmme:text_only", "fedmme:soft_vote", "fedmme:fedavg",
        "fedmme:single", "fedmme:majority", "fedmme:pooled", "fedmme:fedavg_rounds"]
      positive_control: {arm: planted, control: ensemble, metric: accuracy, condition: alpha_03, margin: 0.02}
      claims:
        beats_ensemble:
          statement: FedMME has a higher accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy, condition: alpha_03, margin: 0.02}]
        beats_shuffled:
          statement: FedMME has a higher accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: accuracy, condition: alpha_03, margin: 0.02}]
        beats_encoder:
          statement: FedMME has a higher accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: accuracy, condition: alpha_03, margin: 0.02}]
        every_skew:
          statement: FedMME has a higher accuracy than the vision-only ensemble, under every condition
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy, margin: 0.02}]
        reports_matter:
          statement: The reports add something that constant or shuffled reports and a frozen image encoder do not
          comparisons: [{arm: fedmme, control: constant, metric: accuracy, margin: 0.02}, {arm: fedmme, control: shuffled, metric: accuracy, margin: 0.02},
            {arm: fedmme, control: image_encoder, metric: accuracy, margin: 0.02}]
    published: {alpha_03: {fedmme: {accuracy: 0.8012}, ensemble: {accuracy: 0.7103}}}
  blood_text:
    extends: blood
    cohort: blood
    train:
      conditions: {alpha_06: null, alpha_01: null}
      arms: {centred: null, constant: null, shuffled: null, random_vectors: null, text_only: null, image_encoder: null,
        planted: null, soft_vote: null, fedavg: null, single: null, majority: null, pooled: null, fedavg_rounds: null,
        width: {side: {kind: reports}, sweep: {by: accuracy, values: {side.width: [32, 64, 128, 256, 512]}}},
        classify: {side: {kind: reports, reporter: classify}}}
    judge: {compare: ["fedmme:width", "fedmme:classify"], positive_control: null,
      claims: {beats_ensemble: null, beats_shuffled: null, beats_encoder: null, reports_matter: null}}
  blood_llama:
    extends: blood_text
    cohort: blood_llama
    train: {arms: {width: null, classify: null}}
    judge: {compare: []}
    published: {alpha_03: {fedmme: {accuracy: 0.8012}, ensemble: {accuracy: 0.7103}}}
  blood_clients:
    extends: blood_llama
    cohort: blood
    train:
      conditions:
        alpha_03: null
        clients_10: {partition: {clients: 10}}
        clients_15: {partition: {clients: 15}}
        clients_20: {partition: {clients: 20}}
        epochs_25: {train: {epochs: 25}}
        epochs_50: {train: {epochs: 50}}
        iid: {partition: {kind: iid}}
    published: {clients_20: {fedmme: {accuracy: 0.8623}}}
  derma:
    extends: blood
    cohort: derma
    judge:
      positive_control: {metric: balanced_accuracy}
      claims:
        beats_ensemble:
          statement: FedMME has a higher balanced accuracy than the vision-only ensemble
          comparisons: [{arm: fedmme, control: ensemble, metric: balanced_accuracy, condition: alpha_03, margin: 0.02}]
        beats_shuffled:
          statement: FedMME has a higher balanced accuracy with the true reports than with shuffled ones
          comparisons: [{arm: fedmme, control: shuffled, metric: balanced_accuracy, condition: alpha_03, margin: 0.02}]
        beats_encoder:
          statement: FedMME has a higher balanced accuracy with its reports than with a frozen image encoder in their place
          comparisons: [{arm: fedmme, control: image_encoder, metric: balanced_accuracy, condition: alpha_03, margin: 0.02}]
        every_skew:
          statement: FedMME has a higher balanced accuracy than the vision-only ensemble, under every condition
          comparisons: [{arm: fedmme, control: ensemble, metric: balanced_accuracy, margin: 0.02}]
        reports_matter: {comparisons: [{arm: fedmme, control: constant, metric: balanced_accuracy, margin: 0.02}, {arm: fedmme, control: shuffled, metric: balanced_accuracy, margin: 0.02},
            {arm: fedmme, control: image_encoder, metric: balanced_accuracy, margin: 0.02}]}
  rsna:
    extends: derma
    cohort: rsna
    train:
      settings:
        image_size: null
        class_weights: pooled
        train: {augment: {flip: horizontal, crop: 0.5, brightness: 0.15, contrast: 0.1}}
        backbone: {small_stem: false, weights: {model: timm/resnet18.tv_in1k, revision: bbd144b3e5565108aad885f145491d11bc6ce807}}
  rsna_leaky:
    extends: rsna
    cohort: rsna_leaky
    train: {conditions: {alpha_06: null, alpha_01: null}}
    judge:
      claims:
        every_skew:
          statement: FedMME has a higher accuracy than the vision-only ensemble, under every condition
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy, margin: 0.02}]
        reports_matter: {comparisons: [{arm: fedmme, control: constant, metric: accuracy, margin: 0.02}, {arm: fedmme, control: shuffled, metric: accuracy, margin: 0.02},
            {arm: fedmme, control: image_encoder, metric: accuracy, margin: 0.02}]}
    published: {alpha_03: {fedmme: {accuracy: 0.8793}, ensemble: {accuracy: 0.7042}}}
  eyepacs:
    extends: rsna
    cohort: eyepacs
    train: {settings: {train: {select: balanced_accuracy, augment: {rotate: 50}}}}
  aptos:
    extends: eyepacs
    cohort: aptos
    train: {conditions: {alpha_06: null, alpha_01: null}}
  # Distillation is most of this profile's cost, so it comes last. It reuses the clients of the trials above.
  distil_blood:
    extends: blood_llama
    cohort: blood
    train:
      save_weights: []
      conditions: {alpha_06: {partition: {alpha: 0.6}}, alpha_01: {partition: {alpha: 0.1}}}
      arms: {fedavg: {method: fedavg}, dense: {method: dense}, fedisca: {method: fedisca}, dafl: {method: dafl}}
    judge:
      claims:
        every_skew: null
        beats_baselines:
          statement: "FedMME beats FedAvg, DAFL, DENSE and FedISCA"
          comparisons: [{arm: fedmme, control: fedavg, metric: accuracy, margin: 0.02}, {arm: fedmme, control: dafl, metric: accuracy, margin: 0.02},
            {arm: fedmme, control: dense, metric: accuracy, margin: 0.02}, {arm: fedmme, control: fedisca, metric: accuracy, margin: 0.02}]
    published: {alpha_06: {fedisca: {accuracy: 0.5361}}, alpha_01: {fedisca: {accuracy: 0.5361}}}
  distil_derma:
    extends: distil_blood
    cohort: derma
    judge:
      claims:
        beats_baselines: {comparisons: [{arm: fedmme, control: fedavg, metric: balanced_accuracy, margin: 0.02}, {arm: fedmme, control: dafl, metric: balanced_accuracy, margin: 0.02},
            {arm: fedmme, control: dense, metric: balanced_accuracy, margin: 0.02}, {arm: fedmme, control: fedisca, metric: balanced_accuracy, margin: 0.02}]}
  distil_rsna:
    extends: distil_derma
    cohort: rsna
    train:
      settings:
        image_size: null
        class_weights: pooled
        train: {augment: {flip: horizontal, crop: 0.5, brightness: 0.15, contrast: 0.1}}
        backbone: {small_stem: false, weights: {model: timm/resnet18.tv_in1k, revision: bbd144b3e5565108aad885f145491d11bc6ce807}}
        dafl: {batch_size: 64}
        dense: {batch_size: 64}
        fedisca: {batch_size: 50, steps: 1000, jitter: 30}
  distil_rsna_leaky:
    extends: distil_rsna
    cohort: rsna_leaky
    train: {conditions: {alpha_06: null, alpha_01: null}}
    judge:
      claims:
        beats_baselines: {comparisons: [{arm: fedmme, control: fedavg, metric: accuracy, margin: 0.02}, {arm: fedmme, control: dafl, metric: accuracy, margin: 0.02},
            {arm: fedmme, control: dense, metric: accuracy, margin: 0.02}, {arm: fedmme, control: fedisca, metric: accuracy, margin: 0.02}]}
    published: {alpha_03: {fedisca: {accuracy: 0.7039}}}
  distil_eyepacs:
    extends: distil_rsna
    cohort: eyepacs
    train: {settings: {train: {select: balanced_accuracy, augment: {rotate: 50}}}}
  distil_aptos: {extends: distil_eyepacs, cohort: aptos, train: {conditions: {alpha_06: null, alpha_01: null}}}
