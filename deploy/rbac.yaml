apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: txst-trainjobs
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [create, get, list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: txst-trainjobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: txst-trainjobs
subjects: # the account that pipelines run as
  - kind: ServiceAccount
    name: default-editor # in a profile's namespace
  - kind: ServiceAccount
    name: pipeline-runner # in a standalone Kubeflow Pipelines
---
# The nodes of a TrainJob need no access to Kubernetes' API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: txst-trainer
automountServiceAccountToken: false
