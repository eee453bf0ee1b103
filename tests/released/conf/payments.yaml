# A payment API that recognises repeats by their Idempotency-Key. The application speaks plain
# HTTP to 127.0.0.1:8081, and retryd adds the TLS.
listeners:
  - address: 127.0.0.1:8081
    upstream: payments

upstreams:
  payments:
    url: https://payments.example.com
    retry:
      max_retries: 3
    timeouts:
      attempt: 20s
      total: 45s
    routes:
      # A charge gets a key if it has none, so that a repeat cannot bill twice.
      - path_prefix: /v1/charges
        methods: [POST]
        retry:
          idempotency_key: generate
      # These ignore keys, so a key must not make them look safe to repeat.
      - path_prefix: /v1/payouts
        retry:
          idempotency_key: ignore
