# A stage's deps list every file of the package that it imports, and its params every key that it reads.
# tests/test_stages.py holds both to that, and names what is missing.
# `exec` leaves no shell between DVC and a stage, so that the stage notices when DVC is killed.
stages:
  download:
    foreach: ${downloads}
    do:
      cmd: exec sh stages/run.sh download ${key}
      deps:
        - stages/download.py
        - stages/run.sh
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/archives.py
        - src/fairtrial/cohorts/checksums.py
        - src/fairtrial/cohorts/download.py
        - src/fairtrial/cohorts/images.py
        - src/fairtrial/cohorts/settings.py
        - src/fairtrial/cohorts/source.py
        - src/fairtrial/cohorts/transfer.py
      params:
        - downloads.${key}
      outs:
        - data/checksums/${key}.json

  fetch:
    foreach: ${folders}
    do:
      cmd: exec sh stages/run.sh fetch ${key}
      deps:
        - stages/fetch.py
        - stages/run.sh
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/archives.py
        - src/fairtrial/cohorts/checksums.py
        - src/fairtrial/cohorts/download.py
        - src/fairtrial/cohorts/images.py
        - src/fairtrial/cohorts/settings.py
        - src/fairtrial/cohorts/source.py
        - src/fairtrial/cohorts/transfer.py
        - ${item}
      params:
        - folders.${key}
      outs:
        - data/checksums/${key}.json

  prepare:
    foreach: ${cohorts}
    do:
      cmd: exec sh stages/run.sh prepare ${key}
      deps:
        - stages/prepare.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts
        - data/checksums/${item.dataset}.json
      params:
        - cohorts.${key}
      outs:
        - data/cohorts/${key}

  generate:
    foreach: ${phantoms}
    do:
      cmd: exec sh stages/run.sh generate ${key}
      deps:
        - stages/generate.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/cohorts/images.py
        - src/fairtrial/cohorts/phantoms.py
        - src/fairtrial/cohorts/settings.py
        - src/fairtrial/cohorts/splits.py
      params:
        - phantoms.${key}
      outs:
        - data/cohorts/${key}

  describe:
    foreach: ${text}
    do:
      cmd: exec sh stages/run.sh describe ${key}
      deps:
        - stages/describe.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/devices.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/weights.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/text/describe.py
        - src/fairtrial/text/endpoint.py
        - src/fairtrial/text/files.py
        - src/fairtrial/text/local.py
        - src/fairtrial/text/server.py
        - src/fairtrial/text/settings.py
        - data/cohorts/${key}
      params:
        - text.${key}.reporters
      outs:
        - data/reports/${key}

  embed:
    foreach: ${text}
    do:
      cmd: exec sh stages/run.sh embed ${key}
      deps:
        - stages/embed.py
        - stages/run.sh
        - src/fairtrial/devices.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/weights.py
        - src/fairtrial/text/embed.py
        - src/fairtrial/text/files.py
        - src/fairtrial/text/settings.py
        - data/reports/${key}
      params:
        - text.${key}.encoder
      outs:
        - data/vectors/${key}

  train_fairmoe:
    foreach: ${fairmoe}
    do:
      cmd: exec sh stages/run.sh train_fairmoe ${key}
      deps:
        - stages/train_fairmoe.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/devices.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/weights.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/training
        - src/fairtrial/studies/fairmoe
        - methods
        - data/cohorts/${item.cohort}
      params:
        - fairmoe.${key}.cohort
        - fairmoe.${key}.train
      outs:
        - data/runs/fairmoe/${key}
        - data/models/fairmoe/${key}

  judge_fairmoe:
    foreach: ${fairmoe}
    do:
      cmd: exec sh stages/run.sh judge fairmoe ${key}
      deps:
        - stages/judge.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/evaluation
        - data/cohorts/${item.cohort}
        - data/runs/fairmoe/${key}/predictions.parquet
        - data/runs/fairmoe/${key}/epochs.parquet
      params:
        - fairmoe.${key}.cohort
        - fairmoe.${key}.judge
      outs:
        - results/fairmoe/${key}/claims.csv
        - results/fairmoe/${key}/comparisons.csv
        - results/fairmoe/${key}/estimates.csv
      metrics:
        - results/fairmoe/${key}/metrics.json:
            cache: false

  report_fairmoe:
    foreach: ${fairmoe}
    do:
      cmd: exec sh stages/run.sh report fairmoe ${key}
      deps:
        - stages/report.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/census.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/text/files.py
        - src/fairtrial/evaluation
        - src/fairtrial/reporting
        - notebooks/fairmoe.ipynb
        - data/cohorts/${item.cohort}
        - data/runs/fairmoe/${key}
        - results/fairmoe/${key}/claims.csv
        - results/fairmoe/${key}/comparisons.csv
        - results/fairmoe/${key}/estimates.csv
        - results/fairmoe/${key}/metrics.json
      params:
        - fairmoe.${key}
      outs:
        - results/fairmoe/${key}/report.ipynb
        - results/fairmoe/${key}/report.html
        - results/fairmoe/${key}/caveats.json
        - results/fairmoe/${key}/paper
      plots:
        - results/fairmoe/${key}/roc.csv:
            template: notebooks/by_arm.json
            x: fpr
            y: tpr
        - results/fairmoe/${key}/learning.csv:
            template: notebooks/by_arm.json
            x: epoch
            y: loss

  train_skewprune:
    foreach: ${skewprune}
    do:
      cmd: exec sh stages/run.sh train_skewprune ${key}
      deps:
        - stages/train_skewprune.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/devices.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/weights.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/cohorts/tone.py
        - src/fairtrial/training
        - src/fairtrial/studies/skewprune
        - methods
        - data/cohorts/${item.cohort}
      params:
        - skewprune.${key}.cohort
        - skewprune.${key}.train
      outs:
        - data/runs/skewprune/${key}
        - data/models/skewprune/${key}

  judge_skewprune:
    foreach: ${skewprune}
    do:
      cmd: exec sh stages/run.sh judge skewprune ${key}
      deps:
        - stages/judge.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/evaluation
        - data/cohorts/${item.cohort}
        - data/runs/skewprune/${key}/predictions.parquet
        - data/runs/skewprune/${key}/epochs.parquet
      params:
        - skewprune.${key}.cohort
        - skewprune.${key}.judge
      outs:
        - results/skewprune/${key}/claims.csv
        - results/skewprune/${key}/comparisons.csv
        - results/skewprune/${key}/estimates.csv
      metrics:
        - results/skewprune/${key}/metrics.json:
            cache: false

  report_skewprune:
    foreach: ${skewprune}
    do:
      cmd: exec sh stages/run.sh report skewprune ${key}
      deps:
        - stages/report.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/census.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/text/files.py
        - src/fairtrial/evaluation
        - src/fairtrial/reporting
        - notebooks/skewprune.ipynb
        - data/cohorts/${item.cohort}
        - data/runs/skewprune/${key}
        - results/skewprune/${key}/claims.csv
        - results/skewprune/${key}/comparisons.csv
        - results/skewprune/${key}/estimates.csv
        - results/skewprune/${key}/metrics.json
      params:
        - skewprune.${key}
      outs:
        - results/skewprune/${key}/report.ipynb
        - results/skewprune/${key}/report.html
        - results/skewprune/${key}/caveats.json
        - results/skewprune/${key}/paper
      plots:
        - results/skewprune/${key}/roc.csv:
            template: notebooks/by_arm.json
            x: fpr
            y: tpr
        - results/skewprune/${key}/learning.csv:
            template: notebooks/by_arm.json
            x: epoch
            y: loss

  train_fedmme:
    foreach: ${fedmme}
    do:
      cmd: exec sh stages/run.sh train_fedmme ${key}
      deps:
        - stages/train_fedmme.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/devices.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/stage.py
        - src/fairtrial/store.py
        - src/fairtrial/weights.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/text/files.py
        - src/fairtrial/training
        - src/fairtrial/studies/fedmme
        - methods
        - data/cohorts/${item.cohort}
        - data/vectors/${item.cohort}
      params:
        - fedmme.${key}.cohort
        - fedmme.${key}.train
      outs:
        - data/runs/fedmme/${key}
        - data/models/fedmme/${key}

  judge_fedmme:
    foreach: ${fedmme}
    do:
      cmd: exec sh stages/run.sh judge fedmme ${key}
      deps:
        - stages/judge.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/evaluation
        - data/cohorts/${item.cohort}
        - data/runs/fedmme/${key}/predictions.parquet
        - data/runs/fedmme/${key}/epochs.parquet
      params:
        - fedmme.${key}.cohort
        - fedmme.${key}.judge
      outs:
        - results/fedmme/${key}/claims.csv
        - results/fedmme/${key}/comparisons.csv
        - results/fedmme/${key}/estimates.csv
      metrics:
        - results/fedmme/${key}/metrics.json:
            cache: false

  report_fedmme:
    foreach: ${fedmme}
    do:
      cmd: exec sh stages/run.sh report fedmme ${key}
      deps:
        - stages/report.py
        - stages/run.sh
        - src/fairtrial/arrays.py
        - src/fairtrial/errors.py
        - src/fairtrial/fingerprints.py
        - src/fairtrial/formats.py
        - src/fairtrial/layout.py
        - src/fairtrial/params.py
        - src/fairtrial/settings.py
        - src/fairtrial/spelling.py
        - src/fairtrial/stage.py
        - src/fairtrial/tables.py
        - src/fairtrial/cohorts/census.py
        - src/fairtrial/cohorts/cohort.py
        - src/fairtrial/text/files.py
        - src/fairtrial/evaluation
        - src/fairtrial/reporting
        - notebooks/fedmme.ipynb
        - data/cohorts/${item.cohort}
        - data/reports/${item.cohort}
        - data/runs/fedmme/${key}
        - results/fedmme/${key}/claims.csv
        - results/fedmme/${key}/comparisons.csv
        - results/fedmme/${key}/estimates.csv
        - results/fedmme/${key}/metrics.json
      params:
        - fedmme.${key}
        - text.${item.cohort}
      outs:
        - results/fedmme/${key}/report.ipynb
        - results/fedmme/${key}/report.html
        - results/fedmme/${key}/caveats.json
        - results/fedmme/${key}/paper
      plots:
        - results/fedmme/${key}/roc.csv:
            template: notebooks/by_arm.json
            x: fpr
            y: tpr
        - results/fedmme/${key}/learning.csv:
            template: notebooks/by_arm.json
            x: epoch
            y: loss

  summary:
    cmd: exec sh stages/run.sh summary
    deps:
      - stages/summary.py
      - stages/run.sh
      - src/fairtrial/errors.py
      - src/fairtrial/layout.py
      - src/fairtrial/params.py
      - src/fairtrial/settings.py
      - src/fairtrial/spelling.py
      - src/fairtrial/stage.py
      - src/fairtrial/tables.py
      - src/fairtrial/evaluation
      - src/fairtrial/reporting
      - results
    params:
      - params.yaml:
    outs:
      - summary/index.html
    metrics:
      - summary/metrics.json:
          cache: false
