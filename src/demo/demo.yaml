# One flaky service under four policies. demo.py fills in the addresses.

listeners:
  - address: "${DEMO_PROXY}"

admin:
  address: "${DEMO_ADMIN}"

upstreams:
  # Every default. The budget earns one retry for ten successes, so once its first 100 tokens
  # are gone it cannot hide a third of all requests failing. That is its job.
  default:
    url: "http://${DEMO_SERVICE}/default"
    hosts: [default]

  # For a service that is known to be this flaky. A retry that works costs nothing, which leaves
  # about 17 failed retries to pay for in 100 requests.
  tuned:
    url: "http://${DEMO_SERVICE}/tuned"
    hosts: [tuned]
    budget: &tuned {ratio: 20%, refund: true}

  budget-only:
    url: "http://${DEMO_SERVICE}/budget-only"
    hosts: [budget-only]
    budget: *tuned
    breaker: {enabled: false}

  # What a plain retry loop in the client does.
  unguarded:
    url: "http://${DEMO_SERVICE}/unguarded"
    hosts: [unguarded]
    budget: {enabled: false}
    breaker: {enabled: false}
