# Anthropic's API, as its Python and Node SDKs treat it.
errors: anthropic
retry:
  # The SDKs retry a lost connection, 408, 409, 429 and every 5xx.
  conditions: [connect-failure, reset, timeout, 408, 409, 429, 5xx]
  # A request that was rate limited, or turned away by an overload, never ran.
  unprocessed_statuses: [429, 529]
  # These make nothing lasting, so one that may have run can be repeated. A batch would be
  # created twice.
  safe_suffixes: [/v1/messages, /count_tokens, /v1/complete]
  rules:
    # A stream has its 200 before the model has started, so an overload comes as an event.
    - status: 200
      header: {Content-Type: text/event-stream}
      after: ["event: message_start", "event: ping"]
      body: ['"overloaded_error"', '"api_error"']
      then: retry
