# `txst serve` behind KServe:  kubectl -n NAMESPACE apply -f deploy/kserve
# Set the image here, and MLFLOW_TRACKING_URI and TXST_SERVE_TOKEN in the secret txst-serve.
# There is no storageUri: the server follows the alias, and `txst models canary` too.
# For a record of prompts and ratings, put TXST_RECORD_URL and its credentials in that secret.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: txst
  labels:
    app.kubernetes.io/part-of: txst
    # Without these, KServe gives it an address outside the cluster. The second is for its Knative mode.
    networking.kserve.io/visibility: cluster-local
    networking.knative.dev/visibility: cluster-local
  annotations: {prometheus.kserve.io/port: "8000", prometheus.kserve.io/path: /metrics}
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 10
    timeout: 120
    terminationGracePeriodSeconds: 70
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kserve-container
        image: txst-serve:latest
        args: [--model, "models:/txst@champion", --name, txst] # the name is the InferenceService's
        ports: [{containerPort: 8000, protocol: TCP}]
        env:
          - {name: PROTOCOL, value: v2}
          - {name: TXST_CORES, value: "2"} # as the limit on CPU; a pod sees all of its node's cores
        envFrom: [{secretRef: {name: txst-serve}}]
        resources:
          requests: {cpu: "2", memory: 2Gi}
          limits: {cpu: "2", memory: 4Gi}
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 8000}
          timeoutSeconds: 5
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
