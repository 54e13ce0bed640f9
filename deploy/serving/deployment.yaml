apiVersion: apps/v1
kind: Deployment
metadata:
  name: txst-serve
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: txst-serve}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: txst-serve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 70 # the pause below, and the 60 seconds in which the server drains
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: txst-serve
          args: [--model, "models:/txst@champion"]
          ports: [{name: http, containerPort: 8000}]
          env: [{name: TXST_CORES, value: "2"}] # as the limit on CPU; a pod sees all of its node's cores
          envFrom: [{secretRef: {name: txst-serve}}]
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi}
          startupProbe: # it listens only once the model is loaded
            httpGet: {path: /health, port: http}
            periodSeconds: 3
            failureThreshold: 100
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop: # the Service goes on sending requests for a moment
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts: [{name: versions, mountPath: /tmp}]
      volumes: [{name: versions, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: txst-serve
spec:
  selector: {app.kubernetes.io/name: txst-serve}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: txst-serve
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: txst-serve}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: txst-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: txst-serve}
