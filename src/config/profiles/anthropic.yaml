# Anthropic's API, as its Python and Node SDKs treat it.

# The SDKs expect {"type": "error", "error": {"type": ..., "message": ...}}.
errors: anthropic
retry:
  # The SDKs retry a lost connection, 408, 409, 429 and every 5xx.
  conditions: [connect-failure, reset, timeout, 408, 409, 429, 5xx]
  # A request that was rate limited, or turned away by an overload, never ran.
  unprocessed_statuses: [429, 529]
  # These make nothing lasting, so one that may have run can be repeated, at the price of its
  # tokens. A batch would be created twice. With its /v1, the first takes in no other resource
  # that is called messages.
  safe_suffixes: [/v1/messages, /v1/messages/count_tokens]
  rules:
    # A stream has its 200 before the model has started, so an overload comes as an event, which
    # the SDKs raise and do not retry. The events under `after` hold no output.
    - status: 200
      header: {Content-Type: text/event-stream}
      after: ["event: message_start", "event: content_block_start", "event: ping"]
      # With the member's name, since a model may write the bare word.
      body: ['"type":"overloaded_error"', '"type": "overloaded_error"',
             '"type":"api_error"', '"type": "api_error"']
      then: retry
