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
    foreach: [photos, artists, textures]
    do:
      desc: Decode, filter and split the ${item}, and pack them as shards.
      cmd: txst stage curate ${item}
      meta:
        artifacts:
          Dataset: build/${item}/summary.json
          HTML: reports/${item}.html
        fetches_its_data: true # on a cluster, it fetches only the collections that no task has decoded yet
      deps:
        - data/${item}
      params:
        - build/params.yaml: [curate, styles, code.curate]
      outs:
        - build/${item}/manifest.parquet
        - build/${item}/summary.json
        - build/${item}/shards
        - reports/${item}.html

  validate:
    foreach: # artists may be absent if there are textures, so their check reads both summaries
      photos: {peer: photos}
      artists: {peer: textures}
      textures: {peer: textures}
    do:
      cmd: txst stage validate ${key}
      deps:
        - build/${key}/manifest.parquet
        - build/${key}/summary.json
        - build/${item.peer}/summary.json
      params:
        - build/params.yaml: [validate, code.validate]
        - contracts/${key}.yaml: # as params, so that a new comment in it reruns nothing
      outs:
        - build/${key}/validation.json
        - reports/validation/${key}

  parent:
    cmd: txst stage parent
    always_changed: true # asks the registry which version, if any, training continues from
    deps:
      - build/params.yaml
      - build/photos/validation.json
      - build/artists/validation.json
      - build/textures/validation.json
    outs:
      - build/parent

  stage1:
    desc: Train the decoder to reconstruct photos.
    cmd: txst stage stage1
    meta:
      artifacts: {Model: null, Metrics: build/stage1/curves.json}
    deps:
      - build/photos/validation.json
      - build/photos/manifest.parquet
      - build/photos/shards
    params:
      - build/params.yaml: [seed, encoder, network, crops, stage1, runtime, code.stage1]
    outs:
      - build/stage1

  align:
    cmd: txst stage align
    meta:
      streams: [build/photos/shards, build/artists/shards, build/textures/shards] # on a cluster, read without pulling
    deps:
      - build/parent
      - build/photos/manifest.parquet
      - build/photos/shards
      - build/artists/manifest.parquet
      - build/artists/summary.json
      - build/artists/shards
      - build/textures/manifest.parquet
      - build/textures/summary.json
      - build/textures/shards
    params:
      - build/params.yaml: [seed, encoder, clip, crops, align, runtime, code.align]
      - build/params.yaml: [network.strokes, stage2.open.clip_side, stage2.texture_scale]
    outs:
      - build/align

  judge:
    cmd: txst stage judge
    meta:
      streams: [build/photos/shards, build/artists/shards, build/textures/shards]
    deps:
      - build/photos/validation.json
      - build/photos/manifest.parquet
      - build/photos/shards
      - build/artists/validation.json
      - build/artists/manifest.parquet
      - build/artists/summary.json
      - build/artists/shards
      - build/textures/validation.json
      - build/textures/manifest.parquet
      - build/textures/summary.json
      - build/textures/shards
    params:
      - build/params.yaml: [judge, runtime, code.judge]
    outs:
      - build/judge

  stage2:
    desc: Train the network on every style.
    cmd: txst stage stage2
    meta:
      artifacts: {Model: build/model/model.json, Metrics: build/stage2/curves.json}
    deps:
      - build/parent
      - build/align
      - build/stage1
      - build/photos/manifest.parquet
      - build/photos/shards
      - build/artists/manifest.parquet
      - build/artists/summary.json
      - build/artists/shards
      - build/textures/manifest.parquet
      - build/textures/summary.json
      - build/textures/shards
    params:
      - build/params.yaml: [seed, encoder, clip, network, crops, stage2, warm_start, runtime, code.stage2]
    outs:
      - build/model
      - build/stage2

  export:
    cmd: txst stage export
    meta:
      streams: [build/photos/shards]
    deps:
      - build/model
      - build/photos/manifest.parquet
      - build/photos/shards
    params:
      - build/params.yaml: [code.export]
    outs:
      - build/export

  evaluate:
    desc: Score the model on held-out photos.
    cmd: txst stage evaluate
    meta:
      artifacts:
        Metrics: reports/metrics.json
        ClassificationMetrics: build/evaluation/confusion.json
        HTML: build/evaluation/report.html
    deps:
      - unseen-paintings
      - build/model
      - build/export
      - build/judge
      - build/align
      - build/stage1
      - build/stage2
      - build/photos/manifest.parquet
      - build/photos/shards
      - build/artists/manifest.parquet
      - build/artists/summary.json
      - build/artists/shards
      - build/textures/manifest.parquet
      - build/textures/summary.json
      - build/textures/shards
    params:
      - build/params.yaml: [seed, evaluate, runtime, gate.min_judge_recall, code.evaluate]
    outs:
      - build/evaluation
    metrics:
      - reports/metrics.json

params:
  - params.yaml
