# Prometheus alert rules for `txst serve`. Add this file to `rule_files`, or put its `groups` in a PrometheusRule's spec.
# Each alert is for one scrape job, so give each deployment a job of its own.
groups:
  - name: txst
    rules:
      # The other rules are silent when there is nothing to scrape. This one needs no job's name.
      - alert: TxstServerMissing
        expr: |
          count by (job) (last_over_time(txst_queue_length[1d])) unless count by (job) (txst_queue_length)
          or absent(last_over_time(txst_queue_length[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No txst server is being scraped.
          description: Every replica is down, or Prometheus cannot reach its /metrics.

      - alert: TxstErrors
        expr: |
          sum by (job, version) (rate(txst_requests_total{status=~"5.."}[10m]))
            / sum by (job, version) (rate(txst_requests_total[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Version {{ $labels.version }} fails over 5% of its requests.
          description: See the server's log. For a canary run `txst models canary --decide`, and for the champion `txst models rollback`.

      - alert: TxstOverloaded
        expr: |
          sum by (job) (rate(txst_requests_total{status="429", route!="/v1/feedback"}[10m]))
            / sum by (job) (rate(txst_requests_total{route!="/v1/feedback"}[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests find the queue full.
          description: Add replicas or cores.

      - alert: TxstSlow
        expr: |
          histogram_quantile(0.95, sum by (job, version, le) (rate(txst_request_seconds_bucket{version!="none"}[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to version {{ $labels.version }} take more than 10 seconds.
          description: Add replicas if the queue is long. Otherwise the photos are large, or this version is slow.

      - alert: TxstWithdrawnModel
        expr: max by (job) (txst_withdrawn) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A server has a withdrawn version loaded.
          description: It was trained on data that has been removed. Promote another version, or roll back.

      - alert: TxstBehindAlias
        expr: max by (job) (txst_behind_alias) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A server is not serving the version that its alias names.
          description: That version did not pass the gate, or does not load. See the server's log.

      - alert: TxstLoadFailures
        expr: |
          sum by (job, version) (
            increase(txst_load_failures_total[30m]) > 0
            or (txst_load_failures_total unless txst_load_failures_total offset 30m)
          )
        labels: {severity: warning}
        annotations:
          summary: Version {{ $labels.version }} failed to load.
          description: See the server's log. `txst models repair` restores damaged files.

      - alert: TxstRegistryDown
        expr: min by (job) (txst_registry_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A server cannot reach MLflow.
          description: It goes on serving, but follows no promotion, rollback, withdrawal or end of a canary.

      - alert: TxstRecordsLost
        expr: sum by (job) (increase(txst_records_lost_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records of requests or ratings are being lost.
          description: Check the record's folder or bucket. Usage reports and canaries miss what was lost.

      - alert: TxstCanaryUndecided
        expr: max by (job) (txst_canary_share) > 0
        for: 7d
        labels: {severity: warning}
        annotations:
          summary: A canary has been running for a week.
          description: Check that something runs `txst models canary --decide`.
