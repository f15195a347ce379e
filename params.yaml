# yaml-language-server: $schema=params.schema.json
# Generated phantoms with a planted bias, and small models: a first run that needs no account and no data set.
# Its margins are wide, so that a few minutes of training can decide its claims. The other profiles have the papers' own.
profile: demo

phantoms:
  lesions: {subjects: 900, image_size: 64, bias: 0.6, seed: 8, split: {val: 0.08, test: 0.55}}
  clinics: {subjects: 240, cases_per_subject: 1, image_size: 32, signal: 1.8, bias: 0.2, seed: 8}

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
      planted: {engine: planted, signal: 1.0}  # notes that give the class away, as a positive control
    encoder:
      weights: {model: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}

classifier:
  shortcut:
    cohort: lesions
    title: Does balancing undo a shortcut?
    names:
      arms: {plain: Plain, balanced: Balanced}
      columns: {tone: skin tone}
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
      metrics: [auc, sensitivity, specificity, positive_auc]
      positive_control: {arm: plain, metric: auc, target: 0.5}
      tolerance: 0.05
      claims:
        alike:
          statement: Trained where darker skin goes with malignancy, the plain model still finds it equally often in both tones
          comparisons:
            - {arm: plain, metric: sensitivity, attribute: tone, group: darker - lighter, expect: equivalent, margin: 0.1}
        balancing_helps:
          statement: Giving each class in each tone equal weight narrows that gap
          comparisons:
            - {arm: balanced, control: plain, metric: positive_auc, attribute: tone, group: darker - lighter, margin: 25%}

fairmoe:
  lesions:
    cohort: lesions
    title: Does Fair-MoE close a gap that balancing closes?
    names:
      arms: {clip: CLIP, fairmoe: Fair-MoE, shuffled: Fair-MoE with shuffled groups, balanced: Balanced CLIP}
      columns: {tone: skin tone}
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [fairmoe]
      settings:
        attribute: tone
        shortcut: {attribute: tone, group: darker, strength: 0.96}
        prompts: [a calm even lesion, a red inflamed lesion]
        scaled_scores: true
        backbone:  # a tiny CLIP, trained from nothing
          clip: ViT-B-16
          random: true
          width: 32
          shape:
            vision_cfg: {layers: 1, width: 48, head_width: 16}
            text_cfg: {layers: 1, width: 48, heads: 3, context_length: 12}
        train: {epochs: 12, batch_size: 32, lr: 2.0e-3, lr_schedule: cosine, warmup: 0.2, augment: {flip: both, rotate: 45, crop: 0.7}}
      arms:
        clip: {}
        fairmoe:
          experts:
            layers: [embedding_image, embedding_text, feature_image, feature_text]
            num_experts: 4
            top_k: 2
            capacity_factor: null  # with only two prompts, full experts would turn most tokens away
          sinkhorn: {weight: 0.01}
          variance: {weight: 100}
        shuffled: {extends: fairmoe, shuffle_groups: true}
        balanced: {train: {balance: group_class}}
    judge:
      attributes: [tone, sex]
      metrics: [auc, positive_auc, es_auc, dpd, eod]
      positive_control: {arm: balanced, control: clip, metric: positive_auc, attribute: tone, group: darker - lighter}
      tolerance: 0.25  # the balanced arm learns its rarest cases from a handful of images
      claims:
        accuracy:
          statement: Fair-MoE has a higher AUC than fine-tuned CLIP
          comparisons:
            - {arm: fairmoe, control: clip, metric: auc, margin: 0.1}
        fairer:
          statement: Fair-MoE has a smaller gap between skin tones than fine-tuned CLIP
          comparisons:
            - {arm: fairmoe, control: clip, metric: positive_auc, attribute: tone, group: darker - lighter, margin: 50%}
        groups_matter:
          statement: Fair-MoE has a smaller gap with the true skin tones than with shuffled ones
          comparisons:
            - {arm: fairmoe, control: shuffled, metric: positive_auc, attribute: tone, group: darker - lighter, margin: 50%}

skewprune:
  lesions:
    cohort: lesions
    title: Does SkewPrune close a gap that balancing closes?
    names:
      arms: {unpruned: Unpruned, skewprune: SkewPrune, random: Random pruning, balanced: Balanced}
      columns: {tone: skin tone}
    train:
      seeds: [0, 1, 2, 3, 4]
      save_weights: [skewprune]
      settings:
        attribute: tone
        shortcut: {attribute: tone, group: darker, strength: 0.97}
        network: {family: vgg11, width: 0.125, batch_norm: true}
        train: {epochs: 5, batch_size: 32, lr_schedule: cosine, augment: {flip: both}}
        finetune: {epochs: 2, batch_size: 32, lr: 1.0e-3, lr_schedule: cosine, augment: {flip: both}}
      arms:
        unpruned: {}
        # The paper's rule selects almost nothing in so small a network, so it takes the quarter of lowest skew.
        skewprune: {prune: [channels], scoring: {ratio: 0.25}, mechanism_cases: 40}
        random: {prune: [channels], scoring: {ratio: 0.25}, rule: random}
        balanced: {train: {balance: group_class}, finetune: {balance: group_class}}
    judge:
      attributes: [tone, sex]
      metrics: [auc, positive_auc, eopp1, eodd]
      positive_control: {arm: balanced, control: unpruned, metric: positive_auc, attribute: tone, group: darker - lighter}
      tolerance: 0.25  # the balanced arm learns its rarest cases from a handful of images
      claims:
        fairer:
          statement: SkewPrune narrows the gap between skin tones, against the unpruned model
          comparisons:
            - {arm: skewprune, control: unpruned, metric: positive_auc, attribute: tone, group: darker - lighter, margin: 50%}
        skewness_matters:
          statement: SkewPrune narrows the gap more than random pruning does
          comparisons:
            - {arm: skewprune, control: random, metric: positive_auc, attribute: tone, group: darker - lighter, margin: 50%}

fedmme:
  clinics:
    cohort: clinics
    title: Do a small model's reports help federated clients?
    names:
      arms: {fedmme: FedMME, ensemble: Vision-only ensemble, shuffled: FedMME with shuffled reports, planted: FedMME with planted notes}
      columns: {tone: skin tone}
    train:
      seeds: [0, 1]
      folds: 3
      save_weights: [fedmme]
      settings:
        partition: {clients: 3, alpha: 10}
        backbone: {name: resnet18, width: 0.125}
        side: {reporter: describe, centred: true}
        train: {epochs: 10, batch_size: 8, lr: 2.0e-3, lr_schedule: cosine, augment: {flip: both}}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
        shuffled: {side: {kind: shuffled}}
        planted: {side: {kind: reports, reporter: planted}}
    judge:
      attributes: [tone, sex]
      metrics: [accuracy, balanced_accuracy, auc]
      positive_control: {arm: planted, control: ensemble, metric: accuracy}
      claims:
        beats_ensemble:
          statement: FedMME has a higher accuracy than the vision-only ensemble
          comparisons:
            - {arm: fedmme, control: ensemble, metric: accuracy, margin: 0.2}
        reports_matter:
          statement: FedMME has a higher accuracy with the true reports than with shuffled ones
          comparisons:
            - {arm: fedmme, control: shuffled, metric: accuracy, margin: 0.2}
