# Webhooks to any host. Each request gets a 202 once it is on disk, and is tried for three days:
#
#   curl -x 127.0.0.1:3128 -d '{"paid": 5}' http://partner.example.com/events
#   retryd outbox list -c conf/webhooks.yaml

listeners:
  - address: 127.0.0.1:3128

admin:
  address: 127.0.0.1:9902
  control: unix:/run/retryd/control.sock

store:
  path: /var/lib/retryd/store.db

defaults:
  outbox: {mode: always}
  # A receiver that hangs would otherwise hold each try for 15 minutes.
  timeouts: {attempt: 30s}

# A listed receiver is reached over TLS, and can have a secret of its own to sign with.
upstreams:
  partner:
    url: https://partner.example.com
    # outbox: {secret: "${PARTNER_SECRET}"}
