# Third-party APIs with rate limits. With http_proxy=http://127.0.0.1:3128, a request for
# http://api.example.com/ comes here and leaves as HTTPS. The limit itself needs no setting: after a
# 429 that names a wait, retryd holds that caller's requests and then paces them.
upstreams:
  partner:
    url: https://api.example.com
    retry:
      # This API turns a request away before doing any work, so even a POST may be sent again.
      unprocessed_statuses: [429]

  # A profile knows such things about a service: see `retryd profile openai`. It is picked by the
  # host's name, so it needs naming only for another host that speaks the same API.
  llm:
    url: https://llm.example.com
    profile: openai
