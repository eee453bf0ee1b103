# One flaky service, with retryd's defaults and with its guards off. demo.py fills in the addresses.

listeners:
  - address: "${DEMO_PROXY}"

admin:
  address: "${DEMO_ADMIN}"

upstreams:
  default:
    url: "http://${DEMO_SERVICE}/default"
    hosts: [default]

  budget-only:
    url: "http://${DEMO_SERVICE}/budget-only"
    hosts: [budget-only]
    breaker: {enabled: false}

  # What a plain retry loop in the client does.
  unguarded:
    url: "http://${DEMO_SERVICE}/unguarded"
    hosts: [unguarded]
    budget: {enabled: false}
    breaker: {enabled: false}
