# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 15s

tests:
  - name: amplification fires for a busy upstream, not for a healthy or a quiet one
    interval: 1m
    input_series:
      - {series: 'retryd_requests_total{upstream="storm", outcome="success"}', values: 0+300x15}
      - {series: 'retryd_requests_total{upstream="storm", outcome="failure"}', values: 0+300x15}
      - {series: 'retryd_attempts_total{upstream="storm"}', values: 0+1200x15}
      - {series: 'retryd_requests_total{upstream="healthy", outcome="success"}', values: 0+600x15}
      - {series: 'retryd_attempts_total{upstream="healthy"}', values: 0+660x15}
      - {series: 'retryd_requests_total{upstream="quiet", outcome="failure"}', values: 0+1x15}
      - {series: 'retryd_attempts_total{upstream="quiet"}', values: 0+6x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: RetrydAmplification}
      - eval_time: 12m
        alertname: RetrydAmplification
        exp_alerts:
          - exp_labels: {upstream: storm, severity: warning}
            exp_annotations:
              summary: storm gets 2.0 attempts for each request
              description: Find out why its attempts fail. If it is overloaded, lower budget.ratio or budget.min_per_second.

  - name: a budget that stays empty fires once for all sidecars, and a blip does not
    interval: 1m
    input_series:
      - {series: 'retryd_stops_total{instance="a", upstream="drained", reason="budget"}', values: 0+9x10}
      - {series: 'retryd_stops_total{instance="b", upstream="drained", reason="budget"}', values: 0+9x10}
      - {series: 'retryd_stops_total{upstream="blip", reason="budget"}', values: 0x5 50x4}
      - {series: 'retryd_stops_total{upstream="slow", reason="deadline"}', values: 0+9x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: RetrydBudgetEmpty
        exp_alerts:
          - exp_labels: {upstream: drained, severity: warning}
            exp_annotations:
              summary: The retry budget of drained is empty
              description: Its failures now reach clients. Repair the upstream; a larger budget only adds to its load.

  - name: an open breaker fires while it refuses requests
    interval: 1m
    input_series:
      - {series: 'retryd_stops_total{upstream="down", reason="breaker-open"}', values: 0+60x6 360x5}
      - {series: 'retryd_stops_total{upstream="blip", reason="breaker-open"}', values: 0x3 50x8}
    alert_rule_test:
      - eval_time: 5m
        alertname: RetrydBreakerOpen
        exp_alerts:
          - exp_labels: {upstream: down, severity: critical}
            exp_annotations:
              summary: The breaker of down is open
              description: Clients are refused until a probe succeeds. Repair the upstream, and the breaker closes by itself.
      - {eval_time: 10m, alertname: RetrydBreakerOpen}

  - name: a broken route is a warning, unless nothing else succeeds or all is shut out
    interval: 1m
    input_series:
      - {series: 'retryd_stops_total{upstream="partly", reason="breaker-open"}', values: 0+60x10}
      - {series: 'retryd_requests_total{upstream="partly", outcome="success"}', values: 0+600x10}
      - {series: 'retryd_tripped_breakers{upstream="partly", scope="upstream"}', values: 0x10}
      - {series: 'retryd_stops_total{upstream="dead", reason="breaker-open"}', values: 0+60x10}
      - {series: 'retryd_requests_total{upstream="dead", outcome="success"}', values: 500x10}
      - {series: 'retryd_tripped_breakers{upstream="dead", scope="upstream"}', values: 0x10}
      - {series: 'retryd_stops_total{upstream="whole", reason="breaker-open"}', values: 0+60x10}
      - {series: 'retryd_requests_total{upstream="whole", outcome="success"}', values: 0+1x10}
      - {series: 'retryd_tripped_breakers{upstream="whole", scope="upstream"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: RetrydBreakerOpen
        exp_alerts:
          - exp_labels: {upstream: dead, severity: critical}
            exp_annotations:
              summary: The breaker of dead is open
              description: Clients are refused until a probe succeeds. Repair the upstream, and the breaker closes by itself.
          - exp_labels: {upstream: whole, severity: critical}
            exp_annotations:
              summary: The breaker of whole is open
              description: Clients are refused until a probe succeeds. Repair the upstream, and the breaker closes by itself.
      - eval_time: 6m
        alertname: RetrydPartlyShutOut
        exp_alerts:
          - exp_labels: {upstream: partly, severity: warning}
            exp_annotations:
              summary: Some routes or callers of partly are shut out
              description: They keep failing, and the rest is served. retryd_tripped_breakers says which kind.

  - name: lasting overload fires, and a blip does not
    interval: 1m
    input_series:
      - {series: 'retryd_stops_total{upstream="swamped", reason="overloaded"}', values: 0+60x10}
      - {series: 'retryd_stops_total{upstream="blip", reason="overloaded"}', values: 0x5 500x4}
    alert_rule_test:
      - eval_time: 7m
        alertname: RetrydOverloaded
        exp_alerts:
          - exp_labels: {upstream: swamped, severity: warning}
            exp_annotations:
              summary: Requests for swamped are refused as overloaded
              description: If retryd_concurrency_limit is found, the upstream needs capacity. Otherwise see limits.max_waiting and the sidecar's log.

  - name: two refusals or two bursts 90 s apart, and a trickle, fire no breaker alert
    interval: 15s
    input_series:
      - {series: 'retryd_stops_total{upstream="two", reason="breaker-open"}', values: 0x3 1x5 2x40}
      - {series: 'retryd_stops_total{upstream="bursts", reason="breaker-open"}', values: 0x3 500x5 999x40}
      - series: 'retryd_stops_total{upstream="trickle", reason="breaker-open"}'
        values: 0x3 1x5 2x5 3x5 4x5 5x5 6x5 7x5
    alert_rule_test:
      - {eval_time: 4m15s, alertname: RetrydBreakerOpen}
      - {eval_time: 5m15s, alertname: RetrydBreakerOpen}
      - {eval_time: 6m15s, alertname: RetrydBreakerOpen}
      - {eval_time: 7m15s, alertname: RetrydBreakerOpen}
      - {eval_time: 10m, alertname: RetrydBreakerOpen}

  - name: nor do they fire the budget alert
    interval: 15s
    input_series:
      - {series: 'retryd_stops_total{upstream="bursts", reason="budget"}', values: 0x3 500x5 999x40}
      - series: 'retryd_stops_total{upstream="trickle", reason="budget"}'
        values: 0x3 1x5 2x5 3x5 4x5 5x5 6x5 7x5
    alert_rule_test:
      - {eval_time: 4m15s, alertname: RetrydBudgetEmpty}
      - {eval_time: 5m15s, alertname: RetrydBudgetEmpty}
      - {eval_time: 6m15s, alertname: RetrydBudgetEmpty}
      - {eval_time: 7m15s, alertname: RetrydBudgetEmpty}
      - {eval_time: 10m, alertname: RetrydBudgetEmpty}

  - name: two bursts of retries 90 s apart are no lasting amplification
    interval: 15s
    input_series:
      - {series: 'retryd_requests_total{upstream="bursts"}', values: 0+30x50}
      - {series: 'retryd_attempts_total{upstream="bursts"}', values: 0+30x3 1120+30x5 2300+30x40}
    alert_rule_test:
      - {eval_time: 4m15s, alertname: RetrydAmplification}
      - {eval_time: 5m15s, alertname: RetrydAmplification}
      - {eval_time: 6m15s, alertname: RetrydAmplification}
      - {eval_time: 7m15s, alertname: RetrydAmplification}
      - {eval_time: 10m, alertname: RetrydAmplification}

  - name: only a sidecar that has a fleet can miss it
    interval: 1m
    input_series:
      - {series: 'retryd_fleet_connected{instance="away"}', values: 0x10}
      - {series: 'retryd_fleet_size{instance="away"}', values: 4x10}
      - {series: 'retryd_fleet_connected{instance="joined"}', values: 1x10}
      - {series: 'retryd_fleet_size{instance="joined"}', values: 4x10}
      - {series: 'retryd_fleet_connected{instance="alone"}', values: 0x10}
      - {series: 'retryd_fleet_size{instance="alone"}', values: 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: RetrydFleetAway
        exp_alerts:
          - exp_labels: {instance: away, severity: warning}
            exp_annotations:
              summary: away cannot reach the fleet's Redis
              description: Requests still flow, and retries use this sidecar's share of each budget. Check Redis and fleet.redis.

  - name: a failed reload fires at once, and clears
    interval: 1m
    input_series:
      - {series: 'retryd_reload_failures_total{instance="a"}', values: 0 0 1x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: RetrydReloadFailed
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a refused a new config
              description: It kept the old one. Its log, or retryd check, gives the cause.
      - {eval_time: 20m, alertname: RetrydReloadFailed}

  - name: requests that hang or are given up on fire, and a few among many do not
    interval: 1m
    input_series:
      - {series: 'retryd_requests_total{upstream="hung"}', values: 0x10}
      - {series: 'retryd_abandoned_requests_total{upstream="hung"}', values: 0x10}
      - {series: 'retryd_overdue_requests{upstream="hung"}', values: 0+20x10}
      - {series: 'retryd_requests_total{upstream="left"}', values: 0+100x10}
      - {series: 'retryd_abandoned_requests_total{upstream="left"}', values: 0+40x10}
      - {series: 'retryd_overdue_requests{upstream="left"}', values: 0x10}
      - {series: 'retryd_requests_total{upstream="busy"}', values: 0+6000x10}
      - {series: 'retryd_abandoned_requests_total{upstream="busy"}', values: 0+40x10}
      - {series: 'retryd_overdue_requests{upstream="busy"}', values: 5x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: RetrydNoAnswer
        exp_alerts:
          - exp_labels: {upstream: hung, severity: critical}
            exp_annotations:
              summary: hung leaves its clients waiting
              description: &hang Over a tenth of its requests hang, or their clients give up. Repair the upstream, or set timeouts.attempt.
          - exp_labels: {upstream: left, severity: critical}
            exp_annotations: {summary: left leaves its clients waiting, description: *hang}

  - name: an old backlog fires until it drains, and a young one does not
    interval: 1m
    input_series:
      - {series: 'retryd_outbox_oldest_age_seconds{instance="stuck"}', values: 0+60x70 0x10}
      - {series: 'retryd_outbox_oldest_age_seconds{instance="busy"}', values: 600x80}
    alert_rule_test:
      - {eval_time: 60m, alertname: RetrydBacklogOld}
      - eval_time: 67m
        alertname: RetrydBacklogOld
        exp_alerts:
          - exp_labels: {instance: stuck, severity: warning}
            exp_annotations:
              summary: stuck has a delivery that is over an hour old
              description: retryd outbox endpoints says which receiver is away. Deliveries fail after outbox.give_up_after.
      - {eval_time: 72m, alertname: RetrydBacklogOld}

  - name: a disabled endpoint fires until it is enabled
    interval: 1m
    input_series:
      - {series: 'retryd_outbox_disabled_endpoints{instance="a"}', values: 0 0 1x5 0x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: RetrydEndpointDisabled}
      - eval_time: 4m
        alertname: RetrydEndpointDisabled
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a has disabled an outbox endpoint
              description: Its deliveries wait for retryd outbox enable URL. retryd outbox endpoints says which it is.
      - {eval_time: 9m, alertname: RetrydEndpointDisabled}

  - name: a store that fails, always or on and off, fires, and one error does not
    interval: 1m
    input_series:
      - {series: 'retryd_store_failing{instance="broken"}', values: 1x10}
      - {series: 'retryd_store_errors_total{instance="broken"}', values: 1x10}
      - {series: 'retryd_store_failing{instance="full"}', values: 0 1 0 1 0 1 0 1 0 1}
      - {series: 'retryd_store_errors_total{instance="full"}', values: 0+9x10}
      - {series: 'retryd_store_failing{instance="blip"}', values: 0x10}
      - {series: 'retryd_store_errors_total{instance="blip"}', values: 0x4 1x5}
    alert_rule_test:
      - eval_time: 6m
        alertname: RetrydStoreFailing
        exp_alerts:
          - exp_labels: {instance: broken, severity: critical}
            exp_annotations:
              summary: The store of broken is failing
              description: &store Requests that need it get 503. The page and the log give the cause; check the disk and store.max_size.
          - exp_labels: {instance: full, severity: critical}
            exp_annotations: {summary: The store of full is failing, description: *store}
