# OpenAI's API, as its Python and Node SDKs treat it.

# The SDKs take their exception's message from error.message.
errors: openai
retry:
  # The SDKs retry a lost connection, 408, 409, 429 and every 5xx.
  conditions: [connect-failure, reset, timeout, 408, 409, 429, 5xx]
  # A request that was rate limited never ran.
  unprocessed_statuses: [429]
  # These make nothing lasting, so one that may have run can be repeated, at the price of its
  # tokens. A batch, a fine-tune or a thread's message would be created twice. So would a
  # Response, which is stored by default and may add to a conversation.
  safe_suffixes: [/completions, /embeddings, /moderations, /responses/input_tokens,
                  /audio/speech, /audio/transcriptions, /audio/translations,
                  /images/generations, /images/edits, /images/variations]
  rules:
    # No wait fills an empty account, or fits a request that is larger than a minute's quota.
    - {status: 429, body: [insufficient_quota, Request too large for], then: stop}
    # Only a Response that completes is added to its conversation, and these say that it did not.
    - {status: [500, 503], methods: [POST], path_suffix: /responses, then: unprocessed}
    # A stream has its 200 before the model has started, so an overload comes as an event.
    # The events under `after` hold no output. Each text has its member's name, since a model may
    # write the bare word.
    - status: 200
      path_suffix: /responses
      header: {Content-Type: text/event-stream}
      after: [response.created, response.queued, response.in_progress,
              response.output_item.added, response.content_part.added]
      body: ['"type":"server_error"', '"code":"server_error"', '"code":"server_is_overloaded"',
             '"type": "server_error"', '"code": "server_error"', '"code": "server_is_overloaded"']
      then: unprocessed
    # The same for any other stream. A chat opens with a chunk that only names the role.
    - status: 200
      header: {Content-Type: text/event-stream}
      after: '"content":"","refusal":null}'
      body: ['"type":"server_error"', '"code":"server_error"', '"code":"server_is_overloaded"',
             '"type": "server_error"', '"code": "server_error"', '"code": "server_is_overloaded"']
      then: retry
