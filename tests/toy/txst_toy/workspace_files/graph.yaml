stages:
  settings:
    cmd: txst stage settings
    always_changed: true
    outs: [build/params.yaml]
  train:
    cmd: txst stage train
    deps: [data/numbers]
    params:
      - build/params.yaml: [shrinkage, validation, phrases, fails_every, code.train]
    outs: [build/model]
  evaluate:
    cmd: txst stage evaluate
    deps: [data/numbers, build/model]
    params:
      - build/params.yaml: [code.evaluate]
    outs: [build/evaluation]
    metrics: [reports/metrics.json]
