# Large files over a link that drops. A download that is cut goes on from the byte where it
# stopped, provided that the server sends a strong ETag and honours Range.
listeners:
  - address: 127.0.0.1:8081
    upstream: artifacts

upstreams:
  artifacts:
    url:
      - https://mirror-a.example.com/artifacts
      - https://mirror-b.example.com/artifacts
    retry:
      max_retries: 20 # each cut takes one
      max_body: 512MiB # uploads up to this size can be sent again
    backoff:
      max: 5s
    timeouts:
      idle: 30s # a stalled transfer counts as cut

process:
  replay_disk: 4GiB
