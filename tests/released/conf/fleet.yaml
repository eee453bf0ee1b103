# Many sidecars with one retry budget, so that adding instances does not add to a storm.
# To keep a password out of this file, write redis: "${REDIS_URL}".
fleet:
  redis: redis://redis.internal:6379/0
  name: checkout

admin:
  address: 0.0.0.0:9902
  allow_clients: [127.0.0.0/8, 10.0.0.0/8] # Prometheus

upstreams:
  inventory:
    url: http://inventory.internal:8080
    hosts: [inventory]
    # For the whole fleet together.
    budget:
      ratio: 10%
      min_per_second: 5
      burst: 200

forward:
  unlisted: deny

log:
  format: json
