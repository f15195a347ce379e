# Every stage on a few images, for the tests of the pipeline. They make the folder data/raw/eyes.
profile: tiny
folders:
  eyes: data/raw/eyes
downloads: {}
phantoms:
  lesions: {subjects: 90, image_size: 64, signal: 5}
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 32, split: {val: 0.1, test: 0.3}}
text:
  eyes:
    reporters:
      describe:
        engine: transformers
        weights: {model: HuggingFaceTB/SmolVLM-256M-Instruct, revision: d039ab0d4b9311b617e8ffec1d06c8464364aeb3}
        prompt: Colour?
        max_new_tokens: 3
        tile: 64
        batch_size: 4
    encoder:
      weights: {model: sentence-transformers/all-MiniLM-L6-v2}
fairmoe:
  lesions:
    cohort: lesions
    train:
      seeds: [0, 1]
      save_weights: [fairmoe]
      settings:
        attribute: tone
        prompts: [a calm even lesion, a red inflamed lesion]
        backbone:
          clip: ViT-B-16
          random: true
          width: 16
          shape:
            vision_cfg: {layers: 1, width: 16, head_width: 8}
            text_cfg: {layers: 1, width: 16, heads: 2, context_length: 12}
        train: {epochs: 2, batch_size: 32}
      arms:
        clip: {epoch_scores: true}
        fairmoe:
          experts: {layers: [embedding_image, feature_text]}
          sinkhorn: {weight: 0.01}
          variance: {weight: 100}
    judge:
      resamples: 200
      claims:
        accuracy:
          statement: Fair-MoE has a higher AUC
          comparisons: [{arm: fairmoe, control: clip, metric: auc}]
    published: {"": {clip: {auc: 0.677, es_auc tone: 0.627}}}
skewprune:
  lesions:
    cohort: lesions
    train:
      seeds: [0, 1, 2]
      save_weights: [skewprune]
      settings:
        attribute: tone
        network: {family: vgg11, width: 0.0625, batch_norm: true}
        train: {epochs: 2, batch_size: 16}
        finetune: {epochs: 1, batch_size: 16}
      arms:
        unpruned: {}
        skewprune: {prune: [channels], scoring: {ratio: 0.25}, mechanism_cases: 4}
    judge:
      resamples: 200
      claims:
        accuracy:
          statement: SkewPrune has a higher AUC
          comparisons: [{arm: skewprune, control: unpruned, metric: auc}]
fedmme:
  eyes:
    cohort: eyes
    train:
      seeds: [0, 1]
      save_weights: [fedmme]
      settings:
        partition: {clients: 2, alpha: 1.0, min_cases: 4}
        backbone: {name: resnet10t, width: 0.125}
        train: {epochs: 2, batch_size: 8}
      arms:
        fedmme: {side: {kind: reports}}
        ensemble: {}
    judge:
      resamples: 200
      claims:
        accuracy:
          statement: FedMME is more accurate
          comparisons: [{arm: fedmme, control: ensemble, metric: accuracy}]
