# retryd.yaml(5) lists every key. After an edit: retryd check -c FILE, then reload.

# A forward proxy: export http_proxy=http://127.0.0.1:3128
listeners:
  - address: 127.0.0.1:3128

admin:
  # Health checks, /metrics and the status page.
  address: 127.0.0.1:9902
  # For `sudo retryd tail`, breaker, fault and outbox. retryd@NAME has /run/retryd-NAME instead.
  control: unix:/run/retryd/control.sock

# The outbox and `idempotency_key: enforce` need a store. retryd@NAME has /var/lib/retryd-NAME.
#
# store:
#   path: /var/lib/retryd/store.db

# To get retries for an HTTPS service, list it here and have the client ask for
# http://api.example.com/. To keep https:// URLs, set forward.intercept; see https.md in the manual.
#
# upstreams:
#   api:
#     url: https://api.example.com
