# `txst serve` as a plain Deployment:  kubectl -n NAMESPACE apply -k deploy/serving
# Set the image here, and MLFLOW_TRACKING_URI in the secret txst-serve. docs/serving.md has the rest.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: txst-serve
    newName: txst-serve
    newTag: latest
labels:
  - pairs:
      app.kubernetes.io/part-of: txst
resources:
  - deployment.yaml
