# DAFL, DENSE and FedISCA on blood cells, at a budget that no profile on a CPU can afford. See docs/results.md.
# Use it as the params.yaml of a project from `fairtrial init`, with bloodmnist.npz in data/raw/bloodmnist.
profile: distillation
folders:
  bloodmnist: data/raw/bloodmnist
cohorts:
  blood:
    reader: medmnist
    dataset: bloodmnist
    name: bloodmnist
    image_size: 28
    pilot: {share: 0.15}  # the settings below were chosen on these
    max_subjects: {train: 6000}
fedmme:
  distillation:
    cohort: blood
    title: Distillation without data, on BloodMNIST
    names:
      arms: {ensemble: Vote, dafl: DAFL, dense: DENSE, fedisca: FedISCA}
    train:
      seeds: [0, 1]
      settings:
        partition: {kind: iid, clients: 2}
        backbone: {name: resnet18, width: 0.25}
        train: {optimizer: sgd, lr: 0.05, weight_decay: 0.0005, epochs: 10, batch_size: 32, lr_schedule: cosine, augment: {flip: both}}
        dafl: {epochs: 4, steps: 120, batch_size: 64, channels: 16, latent_dim: 64, lr: 0.002, student: {optimizer: adam, lr: 0.002, lr_schedule: cosine}}
        dense: {epochs: 20, steps: 40, batch_size: 64, channels: 16, latent_dim: 64, lr: 0.01, student: {optimizer: adam, lr: 0.002, lr_schedule: cosine}}
        fedisca: {epochs: 8, steps: 500, batch_size: 64, student: {optimizer: adam, lr: 0.002, lr_schedule: cosine}}
      arms:
        ensemble: {}
        dafl: {method: dafl}
        dense: {method: dense}
        fedisca: {method: fedisca}
    judge:
      attributes: []
      metrics: [accuracy, auc]
      compare: ["dafl:ensemble", "dense:ensemble", "fedisca:ensemble"]
      positive_control: {arm: ensemble, metric: auc, target: 0.5}
