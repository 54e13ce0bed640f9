# Needed only for TrainJobs, that is, with `nodes` above 1:  kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow # as cluster.namespace in params.yaml
resources:
  - rbac.yaml
