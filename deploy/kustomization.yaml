# What a TrainJob needs, that is, a stage with `nodes` above 1:  kubectl -n NAMESPACE apply -k deploy
# NAMESPACE is cluster.namespace in params.yaml. An overlay can set it instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/part-of: txst
resources:
  - rbac.yaml
  - runtime.yaml
