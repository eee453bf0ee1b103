# Stripe's API, as its SDKs treat it. They give each POST an Idempotency-Key, which makes it safe
# to repeat, and Stripe-Should-Retry decides wherever Stripe sends it.

# The SDKs fail on an `error` that is not an object.
errors: stripe
retry:
  # The SDKs retry a lost connection, a 409 (the key is in use) and every 5xx.
  conditions: [connect-failure, reset, timeout, 409, 429, 5xx]
  rules:
    # This 429 is about one object that is in use, so other requests need not wait.
    - {status: 429, body: lock_timeout, then: retry}
    # Any other is a limit on requests a second, which comes before any work and names no wait.
    # The SDKs give up on it. With a wait, the requests that follow are paced.
    - {status: 429, wait: 1s, then: unprocessed}
# The SDKs' first delay.
backoff: {base: 500ms, jitter: equal}
# The SDKs never stop sending first attempts, so they succeed the moment that an outage ends. A
# breaker that probes ten times a second does as well, and still spares the service all the rest.
breaker: {open: 100ms, max_open: 100ms}
