# retryd.yaml(5) lists every key. After an edit: retryd check -c FILE, then reload.

# A forward proxy: export http_proxy=http://127.0.0.1:3128
listeners:
  - address: 127.0.0.1:3128

# Health checks, /metrics and the status page.
admin:
  address: 127.0.0.1:9902

# retryd cannot see inside a client's own TLS. To get retries for an HTTPS service, list it here
# and have the client ask for http://api.example.com/.
#
# upstreams:
#   api:
#     url: https://api.example.com
