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
  stages: {} # what differs for a stage, such as {curate: {cpu: 16, memory: 64Gi}}
