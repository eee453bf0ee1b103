# The configuration of retryd.service. See retryd.yaml(5); apply it with `systemctl reload retryd`.

listeners:
  - address: 127.0.0.1:3128 # a forward proxy, for http_proxy

admin:
  address: 127.0.0.1:9902 # the status page, /metrics and `retryd status`
