# Prometheus alert rules for schedgate. They expect the scrape job to be named `schedgate`.
groups:
  - name: schedgate
    rules:
      - alert: SchedgateDown
        expr: up{job="schedgate"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not respond to scrapes."

      - alert: SchedgateHasNoLeader
        expr: absent(schedgate_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica is the leader, so no job is accepted or assigned. Check the database.

      - alert: SchedgateCommitsFail
        expr: increase(schedgate_commit_failures_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} could not write to its store. Its log has the cause."

      - alert: SchedgateCommitsLost
        expr: time() - max(schedgate_store_recovery_timestamp_seconds > 0) < 86400
        labels: { severity: critical }
        annotations:
          summary: >-
            The database failed over in the last day and may have lost commits. Jobs that may have run are on hold.
            See `schedgate confirm-not-run --queue root --dry-run`.

      - alert: SchedgateCommitsAreSlow
        expr: histogram_quantile(0.99, rate(schedgate_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 commit latency on {{ $labels.instance }} is above 0.5 s."

      - alert: SchedgateCallsFail
        expr: >
          sum by (instance) (rate(schedgate_calls_total{code=~"internal|unavailable"}[5m]))
          / sum by (instance) (rate(schedgate_calls_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of the calls to {{ $labels.instance }} fail with a server error."

      - alert: SchedgateNearItsLimit
        # A single caller is rejected at 50% of a shared limit.
        expr: schedgate_server_in_use / schedgate_server_limit > 0.4
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is close to rejecting its busiest caller at the limit on {{ $labels.limit }}."

      - alert: SchedgateClusterDown
        expr: max by (cluster) (schedgate_cluster_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Cluster {{ $labels.cluster }} is unreachable and receives no new jobs. Its jobs retain their quota."

      - alert: SchedgateJobsLost
        expr: increase(schedgate_jobs_lost_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Jobs were marked lost and will not be rerun. See `schedgate jobs --state lost`.

      - alert: SchedgateReservationLapsed
        expr: increase(schedgate_reservations_lapsed_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: A reservation expired, because no running job freed resources for it in an hour.

      - alert: SchedgateJobsWaitLong
        expr: histogram_quantile(0.5, sum by (le) (rate(schedgate_job_wait_seconds_bucket[30m]))) > 900
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The median time from submission to assignment is above 15 minutes. See `schedgate explain`.

      - alert: SchedgateQueueBoostNotReverted
        expr: max(schedgate_queue_expired_boosts) > 0
        labels: { severity: warning }
        annotations:
          summary: An expired queue boost is still active, because reverting it is invalid. See `schedgate queues history`.

      - alert: SchedgateCertificateExpires
        expr: (schedgate_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires in less than two weeks."
