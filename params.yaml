# The settings that teams change most. `txst params` lists them all, and any of them can be added here.
# `txst run --set KEY=VALUE` changes one for a single run.
format: 2 # fixes the defaults of this workspace; do not edit
pipeline: retrain # the product, and its file in pipelines/
seed: 0 # of the training's random draws
profile: open # open, compact or paper
budget: 1 # scales the training's cost: 0.25 or 4, say, or gpu for 256

curate:
  min_per_style: 10 # a style with fewer usable files is left out
  max_per_style: null # keep at most this many files of a style
  licenses: [] # keep only files under these licences; [] keeps all

styles:
  include: [] # train on these styles only; [] takes all

align:
  descriptions: [] # more texts to train on, such as [flat teal shapes]

runtime:
  device: auto # auto, cpu or cuda

gate:
  require_approval: false # a passing version waits for `txst models promote`
  min_deception: 0.3 # share of pictures that the judge gives to the prompted style
  min_content: 0.4 # the judge's similarity of picture and photo
  max_drop: 0.1 # a statistically sure drop of any measure by more is refused

registry:
  uri: null # the team's MLflow server; MLFLOW_TRACKING_URI overrides it
  model: txst # the registered model's name
  branch: main # with a server, only clean runs on this branch move aliases
  on_change: null # a shell command to run after a promotion or rollback
  targets: {} # for `txst models promote --to NAME`, such as {production: {model: txst-production}}

inbox:
  url: null # a folder or a bucket where curators drop deliveries

cluster:
  host: null # Kubeflow Pipelines, such as https://kf.example.com/pipeline
  namespace: kubeflow # in a multi-user Kubeflow, your profile's
  image: "txst:latest" # the tasks' image, built from the Dockerfile
  environment: {} # variables for every task; never a credential
  stages: {} # what differs by stage, such as {curate: {cpu: 16}}
  default:
    cpu: "2" # cores for each task and TrainJob node
    memory: "8Gi" # its memory request and limit
