# Prometheus alert rules for servers scraped as job="gangway".
# docs/operations.md says what to do about each.
groups:
  - name: gangway
    rules:
      - alert: GangwayDown
        expr: up{job="gangway"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"
      - alert: GangwayPortMemoryHigh
        expr: rpc_user_current / (rpc_user_maximum - rpc_user_reservation) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Unread results fill {{ $value | humanizePercentage }} of the port's budget"
      - alert: GangwayQueryMemoryHigh
        expr: query_memory_bytes / query_memory_limit_bytes > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queries hold {{ $value | humanizePercentage }} of their memory"
      - alert: GangwayQueriesWait
        expr: sum without (lane) (command_pool_depth) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queries have been waiting for the pool for 10 minutes"
      - alert: GangwayQueriesFail
        expr: >
          sum without (state) (rate(jobs_total{state="FAILED"}[10m]))
          / sum without (state) (rate(jobs_total[10m])) > 0.25
          and sum without (state) (increase(jobs_total[10m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of statements fail"
      - alert: GangwayLoginsRefused
        expr: rate(logins_total{result="refused"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} logins a second are refused"
      - alert: GangwayWorkersMissing
        expr: workers_ready < workers_known or workers_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Only {{ $value }} of the workers of {{ $labels.instance }} take queries"
