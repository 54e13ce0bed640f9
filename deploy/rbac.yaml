apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: txst-trainjobs
rules:
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [create, get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: txst-trainjobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: txst-trainjobs
subjects:
  - kind: ServiceAccount
    name: pipeline-runner # the account that pipelines run as; in a multi-user Kubeflow, default-editor
---
# The nodes of a TrainJob need no access to Kubernetes' API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: txst-trainer
automountServiceAccountToken: false
