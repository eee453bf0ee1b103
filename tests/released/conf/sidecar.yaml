# A first sidecar. The application calls http://127.0.0.1:8081 in place of the orders service,
# and every default applies.
listeners:
  - address: 127.0.0.1:8081
    upstream: orders

admin:
  address: 127.0.0.1:9902

upstreams:
  orders:
    url: http://orders.internal:8080
