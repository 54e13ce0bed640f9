# Every setting of the pipeline. An unknown key is an error.
# `txst run --set train.steps=500` changes one for a single run.
format: 1 # of this workspace; do not edit
pipeline: dubbing # the file in pipelines/
seed: 0

languages: # ISO 639 codes
  source: en
  target: es

curate:
  synthetic_labels: false # make up screen labels for lines that have none; only to try the machinery
  test_per_class: 400 # lines of ON, of OFF and of MIXED
  max_test_share: 0.2 # of a class, for a small corpus
  dev_share: 0.1 # of the rest
  rounds: 3 # each draws new splits and trains again; the first round's models are registered

validate:
  min_lines: 100
  max_rejected_share: 0.25 # lines that lack their source or their translation

base:
  name: Helsinki-NLP/opus-mt-en-es # any Hugging Face translation model, NAME@COMMIT to pin it, or its folder
  prefix: null # goes before each line; null gives a T5 "translate English to Spanish: ", and others nothing
  source_code: null # for a multilingual model, its own codes, such as eng_Latn
  target_code: null
  min_survival: 0.95 # share of target lines that must come back from the extended tokenizer unchanged

train: # each of ft, ft-3tags and ft-2tags
  steps: 600
  processes: 1 # on each node; with GPUs, one for each
  nodes: 1 # above 1, a Kubeflow TrainJob does the training
  batch: 16 # over all processes, which must divide it
  learning_rate: 0.0001 # a T5 wants about 0.0005

decoding:
  system: screen-aware # what the gate scores, and `txst dub translate` uses by default
  beams: 5
  candidates: 20 # that rescoring chooses from
  fit_by: syllables # or characters
  ratio: null # source over target to aim for; null is the corpus's for syllables, and 1 for characters

runtime:
  device: auto # auto, cpu or cuda
  precision: auto # auto takes bf16 where the hardware has it; or bf16, fp32
  compile: false # batches differ in length, and each length would be compiled anew

gate:
  min_chrf: 20 # the mean over lines
  min_fit: 40 # percent of the ON and MIXED lines
  max_lines: 300 # test lines that each version translates; the sample moves on with each version
  confidence: 0.95 # how sure a drop from the champion must be to block
  require_approval: false # a passing version waits for `txst models promote`

registry:
  model: txst-dubbing
  experiment: txst-dubbing
