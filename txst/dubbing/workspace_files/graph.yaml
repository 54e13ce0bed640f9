# The stages up to `evaluate`. The Kubeflow pipeline is built from this graph.
# Stages read build/params.yaml: params.yaml with any `--set` applied, and a hash of each stage's code.
# meta.artifacts is what a stage shows in Kubeflow's UI: each type of artifact, and the file that fills it.
stages:
  settings:
    cmd: txst stage settings
    always_changed: true # DVC cannot see the installed code or --set
    outs:
      - build/params.yaml

  curate:
    desc: Read, filter and split the corpus.
    cmd: txst stage curate
    meta:
      artifacts: {Dataset: null}
    deps:
      - data/corpus
    params:
      - build/params.yaml: [seed, languages, curate, code.curate]
    outs:
      - build/corpus/manifest.parquet

  validate:
    cmd: txst stage validate
    deps:
      - build/corpus/manifest.parquet
    params:
      - build/params.yaml: [validate, code.validate]
      - contracts/corpus.yaml: # as params, so that a new comment in it reruns nothing
    outs:
      - build/corpus/validation.json
      - reports/validation/corpus

  analyze:
    cmd: txst stage analyze
    deps:
      - data/labels
      - build/corpus/manifest.parquet
      - build/corpus/validation.json
    params:
      - build/params.yaml: [languages, code.analyze]
    outs:
      - build/analysis.json

  prepare:
    cmd: txst stage prepare
    deps:
      - build/corpus/manifest.parquet
      - build/corpus/validation.json
    params:
      - build/params.yaml: [languages, base, decoding, code.prepare]
    outs:
      - build/model/base
      - build/model/dubbing.json

  train:
    foreach: [ft, ft-3tags, ft-2tags]
    do:
      desc: Fine-tune the system ${item}.
      cmd: txst stage train ${item}
      meta:
        artifacts:
          Model: null
          Metrics: build/${item}/curves.json
      deps:
        - build/corpus/manifest.parquet
        - build/model/base
      params:
        - build/params.yaml: [seed, languages, base, train, runtime, code.train]
      outs:
        - build/model/${item}
        - build/${item}

  evaluate:
    desc: Score every system on the test lines.
    cmd: txst stage evaluate
    meta:
      artifacts: {Metrics: reports/metrics.json, HTML: build/evaluation/report.html}
    deps:
      - data/text
      - build/corpus/manifest.parquet
      - build/analysis.json
      - build/model/dubbing.json
      - build/model/base
      - build/model/ft
      - build/model/ft-3tags
      - build/model/ft-2tags
      - build/ft
      - build/ft-3tags
      - build/ft-2tags
    params:
      - build/params.yaml: [runtime, code.evaluate]
    outs:
      - build/evaluation
    metrics:
      - reports/metrics.json

params:
  - params.yaml
