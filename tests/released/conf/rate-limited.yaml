# A third-party API with a rate limit. With http_proxy=http://127.0.0.1:3128, a request for
# http://api.example.com/ comes here and leaves as HTTPS.
upstreams:
  partner:
    url: https://api.example.com
    preset: external
    retry:
      max_retries: 6
      # This API turns a request away before doing any work, so even a POST may be sent again.
      unprocessed_statuses: [429]
      max_retry_after: 2m
    backoff:
      throttled_base: 2s
    timeouts:
      total: 5m
    # A burst queues here, where it costs no quota.
    limits:
      max_concurrent: 8
      max_waiting: 1000
