# AWS's APIs, as the standard retry mode of its SDKs treats them.

# Each SDK parses an error as its service's protocol says: one of three kinds of XML, or JSON.
# retryd writes none in CBOR.
errors: aws
retry:
  # What the SDKs call transient, and a 429.
  conditions: [connect-failure, reset, timeout, 429, 500, 502, 503, 504]
  # A throttled request never ran. No other POST is repeated: most services send reads and
  # writes alike as a POST to /, and only the SDK knows which carry a token against repeats.
  unprocessed_statuses: [429]
  # The SDKs ignore X-Should-Retry, so their own retries would multiply ours.
  attempt_header: amz-sdk-request
  # A part of a multipart upload can be retried only if it was kept. Tools send 5 to 128 MiB.
  max_body: 128MiB
  # CodeCommit speaks git.
  safe_suffixes: [/git-upload-pack]
  rules:
    # S3 limits the requests a second to each prefix, and names no wait. With one, it is a rate
    # limit like any other, and the requests that follow are paced.
    - {status: 503, body: '>SlowDown<', wait: 1s, then: unprocessed}
    # The codes that the SDKs take for throttling, which come under several statuses. Short ones
    # have their delimiters, so that a message which quotes a resource's name does not match.
    - status: [400, 403, 503, 509]
      body: [ThrottlingException, ThrottledException, TooManyRequestsException,
             ProvisionedThroughputExceededException, TransactionInProgressException,
             RequestThrottled, RequestLimitExceeded, BandwidthLimitExceeded,
             PriorRequestNotComplete, '>Throttling<', '"Throttling"',
             '"LimitExceededException"', '#LimitExceededException"']
      then: unprocessed
    # REST services that speak JSON may name the code only in a field.
    - {status: 400, header: {X-Amzn-ErrorType: Throttl}, then: unprocessed}
    # A request whose upload stalled gets a 400.
    - {status: 400, body: ['>RequestTimeout<', RequestTimeoutException], then: retry}
    # Completing a multipart upload twice gives the same object.
    - {status: [reset, timeout, 500, 502, 503, 504], methods: [POST], query: uploadId, then: unprocessed}
    # S3 sends its 200 before it has joined the parts or made a copy, so a failure is in the body.
    - status: 200
      methods: [POST]
      query: uploadId
      body: ['<Code>InternalError<', '<Code>SlowDown<', '<Code>ServiceUnavailable<']
      then: unprocessed
    - status: 200
      methods: [PUT]
      header: {Content-Type: application/xml}
      body: ['<Code>InternalError<', '<Code>SlowDown<', '<Code>ServiceUnavailable<']
      then: retry
# Between the first delays of the JavaScript SDK and of botocore. Quicker retries would be spent
# before the SDK's own begin, and only add load.
backoff: {base: 500ms, jitter: equal}
# The SDKs never stop sending first attempts, so they succeed the moment that an outage ends. A
# breaker that probes ten times a second does as well, and still spares the service all the rest.
breaker: {open: 100ms, max_open: 100ms}
