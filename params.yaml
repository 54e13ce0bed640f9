# Every setting of the pipeline. An unknown key is an error.
# `txst run --set stage2.steps=500` changes one for a single run.
format: 1 # of this workspace; do not edit
pipeline: retrain # the file in pipelines/
seed: 0
budget: 1 # times the training's cost, such as 0.25 or 4, or gpu for 256; scales network.widths, crops.size and stage2.steps

curate:
  short_side: 512 # pixels; larger images are stored at this size
  min_side: 128 # smaller images are rejected
  max_aspect: 5.0 # long side over short side; narrower images are rejected
  min_per_style: 10 # a style with fewer usable files is left out
  max_per_style: null # keep at most this many files of a style
  test_share: 0.15 # held out from training, within each collection and style
  licenses: [] # keep only files under one of these licences; empty keeps all

styles:
  include: [] # train on these styles only; empty takes all

validate:
  max_rejected_share: 0.25 # of the files that claim to be images
  min_photos: 10

encoder: # frozen; encodes the photo and measures the perceptual losses
  name: resnet18.a1_in1k # a timm ResNet or VGG, or a folder with its config.json and model.safetensors
  layers: [act1, layer1, layer2, layer3] # where the style loss looks, shallow to deep; for a VGG, such as relu3_1 or relu3_last
  attention_layers: [layer1, layer2] # where style attention reads the photo
  content_layers: [layer2, layer3]

clip: # the space that text and image prompts share
  name: ViT-B-32-quickgelu # an open_clip architecture; without `pretrained`, a Hugging Face text model or folder
  pretrained: openai # an open_clip tag or a weights file; null lets `align` fit a space to the collection
  open: true # learn from each painting and from descriptions, so that any text or painting is a style
  dimensions: 128 # of a fitted space

network:
  widths: [128, 64, 32] # decoder channels, from the deepest attention layer up to full size, or half with strokes; null mirrors a VGG
  blocks: [2, 1, 1] # style-modulated residual blocks at each width; null with widths
  style_tokens: 16
  code_width: 256
  strokes: true # paints with marks that follow the photo's forms, at crops.photo_side whatever the photo's size
  motifs: false # without strokes: the decoder gets repeating patterns, such as dots and hatching, to draw with

crops: # what training looks at
  size: 128 # pixels, a multiple of 8, or of 32 with network.strokes
  photo_side: 256 # short side of a photo before cropping
  painting_side: 256 # short side of a painting; smaller means a broader brush

align:
  max_per_style: 100 # paintings read of each style
  vocabulary: true # an open model also trains on txst's own descriptions of media, movements, palettes and moods
  descriptions: [] # and these, such as [a charcoal portrait, our house style of flat teal shapes]
  motif_photos: 6 # on which CLIP is shown each motif, for a first guess of the texts that call for it
  # The rest is for a fitted space.
  steps: 400
  learning_rate: 0.003
  temperature: 0.1

stage1: # learns to reconstruct photos
  steps: 40
  processes: 1 # on each node; with GPUs, one for each
  nodes: 1 # above 1, a Kubeflow TrainJob does the training
  batch: 8 # over all processes, which must divide it
  learning_rate: 0.001

stage2: # learns the styles
  steps: 4500
  processes: 1
  nodes: 1
  open: # an open model's batch; the processes must divide names + descriptions + paintings
    names: 4 # samples prompted by a style's name
    descriptions: 3 # by a description
    paintings: 1 # by a painting
    photos: 2 # that those samples share
    clip_side: 128 # pixels at which the CLIP losses see a crop, a multiple of 32
    neighbour_trust: 0.2 # how much a description's nearest paintings count in its losses, from 0 to 1
    unnamed_restraint: 0.2 # times the losses that keep the subject and its hues, for a description or a painting
  # The next five are for a model that is not open.
  styles_per_batch: 4 # times samples_per_style is the batch, over all processes
  samples_per_style: 2 # at least 2: the contrastive loss needs pairs
  image_prompted_styles: 1 # of each batch; the rest are prompted by text
  identity_samples: 1 # paintings of each batch that are also prompted with themselves
  jitter: 0 # pixels by which the losses' window moves, against grid patterns
  learning_rate: 0.0006
  muon_learning_rate: 0.001 # trains the decoder's kernels with Muon; null leaves them to Adam
  critic_learning_rate: 0.001
  temperature: 0.02 # of the contrastive loss
  texture_scale: 0.75 # times crops.painting_side for a texture, so that a crop shows its pattern
  texture_outline: 0.72 # times the losses that keep the subject, for a texture
  losses:
    # The paper's five.
    directional: 14.0
    contrastive: 1.4
    style: 0.5
    content: 20.0
    identity: 0.0
    # Additions; see docs/model.md.
    adversarial: 0.0
    attribution: 0.0
    outline: 0.3
    # The next three need clip.open.
    colour: 0.4
    signature: 1.3
    palette: 1.6

warm_start: # a run whose data alone differs from the champion's continues from it
  step_share: 0.1 # of stage2.steps for one new style; times the square root of their number
  new_style_share: 0.6 # of each batch, for styles that the champion lacks
  attribution_factor: 5 # times the attribution loss while styles are added, so that few steps set them apart
  drift: 60 # the weight of a loss that meanwhile holds the old styles to the champion's pictures

runtime:
  device: auto # auto, cpu or cuda
  precision: auto # auto takes bf16 where the hardware has it; or bf16, fp32
  compile: auto # auto uses torch.compile on CPU runs long enough to repay it; or true, false

judge: # tells the styles apart; no loss may share its backbone
  name: facebook/dinov2-small # a Hugging Face vision transformer or a timm VGG, by name or folder
  max_per_style: 100 # training paintings read of each style

evaluate:
  photos: 24 # held-out photos painted in each style
  max_pictures: 480 # over all styles, each with fewer photos as they grow; beyond 240 styles the gate paints more
  side: 320 # pixels
  large_side: 1536 # every other photo is enlarged to this, painted and shrunk again; null skips that
  clip: [ViT-B-32-quickgelu, openai] # takes the paper's CLIP scores: an open_clip architecture, and a tag or weights file; null skips it
  text_judge: [ViT-B-16-SigLIP, webli] # matches pictures to the prompts; it may not be the CLIP that the model trains against
  # Free text that training never sees, for a model that takes it; [] skips them.
  prompts:
    - a charcoal sketch
    - a neon sign at night
    - a Japanese ink wash
    - a bright comic book panel
    - a golden Byzantine icon
    - a soft pastel drawing
    - an autumn forest in thick impasto
    - a blueprint
  paintings: 8 # held-out paintings used as prompts, unless unseen-paintings/ holds your own; 0 skips both
  prompt_photos: 4 # held-out photos painted with each of those prompts and paintings

review: # `txst data review`
  clip: [ViT-B-32-quickgelu, openai] # ranks the pictures: an open_clip architecture, and a tag or weights file

gate:
  min_deception: 0.3 # share of pictures that the judge gives to the prompted style
  min_content: 0.4 # the judge's similarity of picture and photo
  min_texture_content: 0.3 # in place of min_content for textures, which cover more of the subject
  min_brushwork: 0.15 # as min_deception, with colour taken away; null turns it off
  min_prompt_effect: 0.1 # how much more often a style is recognised when it is asked for than when another is
  min_new_style_deception: 0.2 # for each style that the champion lacks
  max_drop: 0.1 # the most that a measure may fall below the champion's, or below the from-scratch ancestor's
  max_style_drop: 0.2 # the most that one style may fall below the champion's
  min_judge_recall: 0.4 # a style recognised less often in real paintings is unjudged
  # The next three are for a model that takes free text; null turns one off.
  min_text_recognition: 0.2 # pictures matched to their own of evaluate.prompts: 0 is chance, 1 is all
  min_painting_recognition: 0.2 # the same for the unseen paintings
  min_unseen_content: 0.25 # content under those prompts, and under those paintings
  confidence: 0.95 # how sure a drop must be to block
  require_approval: false # a passing version waits for `txst models promote`

registry:
  uri: null # the team's MLflow server, which MLFLOW_TRACKING_URI overrides; null keeps the registry in this folder
  model: txst
  experiment: txst
  branch: main # against a tracking server, only clean runs on this branch move aliases
  on_change: null # a shell command to run after a promotion or rollback, such as one that restarts a server
  targets: {} # for `txst models promote --to NAME`, such as {production: {uri: "https://mlflow.example.com", model: txst}}

inbox: # where curators drop deliveries, for the next scheduled run to take in
  url: null # a folder, or a bucket such as s3://team/inbox
  quiet_minutes: 10 # a delivery is complete when it has not changed for this long, or holds a file named READY

checkpoints:
  every_seconds: 120 # and on SIGTERM
  url: null # a folder or a bucket; null is .txst/ here, and the DVC remote on a cluster

cluster: # for `txst compile`, `txst run --on kubeflow` and `txst schedule`
  host: null # Kubeflow Pipelines' address, such as https://kubeflow.example.com/pipeline
  namespace: kubeflow # in a multi-user Kubeflow, your profile's
  image: txst:latest # built from the Dockerfile
  pull_secrets: []
  repository: null # what the tasks clone; null is git's origin
  environment: {} # for every task, such as {MLFLOW_TRACKING_URI: "https://mlflow.example.com"}; never a credential
  secret: txst # the Kubernetes secret with the credentials
  secret_keys: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AZURE_STORAGE_CONNECTION_STRING, GIT_USERNAME, GIT_TOKEN, MLFLOW_TRACKING_USERNAME, MLFLOW_TRACKING_PASSWORD, MLFLOW_TRACKING_TOKEN, HF_TOKEN, TXST_WEBHOOK]
  webhook: false # an exit task posts the outcome to the address in TXST_WEBHOOK
  training_runtime: TrainingRuntime/txst # of a TrainJob; this one is in deploy/, and a name alone is a ClusterTrainingRuntime
  retry_policy: null # Always also retries a killed container, and needs KFP 2.18; null takes it where the server does
  patience_seconds: 300 # how long a task retries storage that cannot be reached
  default: # for each task, and each node of a TrainJob
    cpu: 2
    memory: 8Gi
    gpus: 0
    node_selector: {}
    tolerations: [] # as in a pod: [{key: nvidia.com/gpu, operator: Exists}]
    shared_memory: 1Gi
    scratch: null # the size of a volume to work on, such as 200Gi; null works on the node's disk
    timeout_minutes: 1440 # for each pod
    retries: 2
    backoff_seconds: 30 # before the first retry, doubling for each later one
  stages: {} # what differs for a stage, such as {stage2: {gpus: 4, memory: 64Gi}, curate: {cpu: 16}}
