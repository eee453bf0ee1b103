# Prometheus alert rules for retryd. Add this file to `rule_files`.
# Upstream alerts sum over a job's sidecars, so one outage is one alert.
# A rate stays up for its whole window after one event. So each `for` is at least twice the window,
# which no two brief events can fill, and a floor keeps a trickle of them from firing.
groups:
  - name: retryd
    rules:
      - alert: RetrydAmplification
        # The default budget holds a busy upstream to 1.5, and near 1.1 when retries do not help.
        # Under 1 request a second, the ratio is noise and the load is slight.
        expr: |
          sum by (job, upstream) (rate(retryd_attempts_total[2m]))
            / (sum by (job, upstream) (rate(retryd_requests_total[2m])) > 1)
            > 1.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.upstream }} gets {{ $value | printf "%.1f" }} attempts for each request'
          description: Find out why its attempts fail. If it is overloaded, lower budget.ratio or budget.min_per_second.

      - alert: RetrydBudgetEmpty
        # Stops and not retryd_budget_tokens, which a scrape may catch just after a refill.
        expr: sum by (job, upstream) (rate(retryd_stops_total{reason="budget"}[2m])) * 60 > 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The retry budget of {{ $labels.upstream }} is empty
          description: Its failures now reach clients. Repair the upstream; a larger budget only adds to its load.

      - alert: RetrydBreakerOpen
        # Refusals and not retryd_breaker_state, which stays half-open on an upstream that nobody
        # calls any more. A sidecar that still gets successes, with no breaker for the whole
        # upstream, is left to the next alert.
        expr: |
          sum by (job, upstream) (
            rate(retryd_stops_total{reason="breaker-open"}[2m])
              unless on (job, instance, upstream) (
                rate(retryd_requests_total{outcome=~"success.*"}[2m]) > 0
                  and on (job, instance, upstream)
                    max_over_time(retryd_tripped_breakers{scope="upstream"}[2m]) == 0
              )
          ) * 60 > 2
        for: 4m
        labels:
          severity: critical
        annotations:
          summary: The breaker of {{ $labels.upstream }} is open
          description: Clients are refused until a probe succeeds. Repair the upstream, and the breaker closes by itself.

      - alert: RetrydPartlyShutOut
        expr: |
          sum by (job, upstream) (
            rate(retryd_stops_total{reason="breaker-open"}[2m])
              and on (job, instance, upstream) (
                rate(retryd_requests_total{outcome=~"success.*"}[2m]) > 0
                  and on (job, instance, upstream)
                    max_over_time(retryd_tripped_breakers{scope="upstream"}[2m]) == 0
              )
          ) * 60 > 2
        for: 4m
        labels:
          severity: warning
        annotations:
          summary: Some routes or callers of {{ $labels.upstream }} are shut out
          description: They keep failing, and the rest is served. retryd_tripped_breakers says which kind.

      - alert: RetrydOverloaded
        expr: sum by (job, upstream) (rate(retryd_stops_total{reason="overloaded"}[2m])) * 60 > 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Requests for {{ $labels.upstream }} are refused as overloaded
          description: If retryd_concurrency_limit is found, the upstream needs capacity. Otherwise see limits.max_waiting and the sidecar's log.

      - alert: RetrydFleetAway
        expr: retryd_fleet_connected == 0 and retryd_fleet_size > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot reach the fleet's Redis"
          description: Requests still flow, and retries use this sidecar's share of each budget. Check Redis and fleet.redis.

      - alert: RetrydReloadFailed
        expr: increase(retryd_reload_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused a new config"
          description: It kept the old one. Its log, or retryd check, gives the cause.

      - alert: RetrydNoAnswer
        # A request that hangs is no failure, and meets no breaker, until its deadline.
        expr: |
          (
            sum by (job, upstream) (rate(retryd_abandoned_requests_total[2m])) * 60
              + sum by (job, upstream) (retryd_overdue_requests) > 2
          ) > sum by (job, upstream) (rate(retryd_requests_total[2m])) * 60 * 0.1
        for: 4m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.upstream }} leaves its clients waiting"
          description: Over a tenth of its requests hang, or their clients give up. Repair the upstream, or set timeouts.attempt.

      - alert: RetrydBacklogOld
        expr: retryd_outbox_oldest_age_seconds > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has a delivery that is over an hour old"
          description: retryd outbox endpoints says which receiver is away. Deliveries fail after outbox.give_up_after.

      - alert: RetrydEndpointDisabled
        expr: retryd_outbox_disabled_endpoints > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has disabled an outbox endpoint"
          description: Its deliveries wait for retryd outbox enable URL. retryd outbox endpoints says which it is.

      - alert: RetrydStoreFailing
        # A store that is nearly full fails some writes and takes others, so the gauge alone flaps.
        expr: retryd_store_failing == 1 or increase(retryd_store_errors_total[2m]) > 0
        for: 4m
        labels:
          severity: critical
        annotations:
          summary: The store of {{ $labels.instance }} is failing
          description: Requests that need it get 503. The page and the log give the cause; check the disk and store.max_size.
