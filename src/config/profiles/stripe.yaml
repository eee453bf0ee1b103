# Stripe's API, as its SDKs treat it. They give each POST an Idempotency-Key, and Stripe's own
# Stripe-Should-Retry decides wherever it is sent.
errors: stripe
retry:
  # The SDKs retry a lost connection, a 409 and every 5xx. Stripe asks for backoff after a 429.
  conditions: [connect-failure, reset, timeout, 409, 429, 5xx]
