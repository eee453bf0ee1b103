# AWS's APIs, as the standard retry mode of its SDKs treats them.
errors: aws
retry:
  conditions: [connect-failure, reset, timeout, 429, 500, 502, 503, 504]
  unprocessed_statuses: [429]
  # The SDKs ignore X-Should-Retry, so their own retries would multiply ours.
  attempt_header: amz-sdk-request
  # A part of a multipart upload can be retried only if it was kept.
  max_body: 128MiB
  # CodeCommit speaks git.
  safe_suffixes: [/git-upload-pack]
  rules:
    # A throttled request never ran. Services name that in many ways, under several statuses.
    - status: [400, 403, 503, 509]
      body: [Throttl, ProvisionedThroughputExceeded, TooManyRequests, RequestLimitExceeded,
             BandwidthLimitExceeded, SlowDown, PriorRequestNotComplete]
      then: unprocessed
    # S3 closes a request whose upload stalled with a 400.
    - {status: 400, body: "<Code>RequestTimeout</Code>", then: retry}
    # Completing a multipart upload twice gives the same object.
    - {status: [reset, timeout, 5xx], methods: [POST], query: uploadId, then: unprocessed}
    # It may also fail after S3 has sent its 200.
    - status: 200
      methods: [POST]
      query: uploadId
      body: ["<Code>InternalError</Code>", "<Code>SlowDown</Code>", "<Code>ServiceUnavailable</Code>"]
      then: unprocessed
