# OpenAI's API, as its Python and Node SDKs treat it.
errors: openai
retry:
  # The SDKs retry a lost connection, 408, 409, 429 and every 5xx.
  conditions: [connect-failure, reset, timeout, 408, 409, 429, 5xx]
  # A request that was rate limited never ran.
  unprocessed_statuses: [429]
  # These make nothing lasting, so one that may have run can be repeated. A batch or a fine-tune
  # would be created twice.
  safe_suffixes: [/completions, /embeddings, /moderations, /responses]
  rules:
    # An empty account gets a 429 too, and no wait fills it.
    - {status: 429, body: insufficient_quota, then: stop}
    # A stream has its 200 before the model has started, so an overload comes as an event.
    - status: 200
      header: {Content-Type: text/event-stream}
      after: [response.created, response.queued, response.in_progress]
      body: ['"server_error"', '"server_is_overloaded"']
      then: retry
