# GitHub's APIs, as its documentation and Octokit's retry and throttling plugins treat them.

# Octokit takes its exception's message from a `message` at the top.
errors: github
retry:
  # Octokit retries a lost connection, a rate limit and every 5xx. A POST is left to it: GraphQL
  # sends queries and mutations alike.
  conditions: [connect-failure, reset, timeout, 429, 5xx]
  # A request that was rate limited never ran. A 403 that names a wait counts as a 429.
  unprocessed_statuses: [429]
  # A fetch, as in the git profile.
  safe_suffixes: [/git-upload-pack]
  rules:
    # A secondary limit that names no wait lasts at least a minute, and GitHub may ban a client
    # that does not wait. Octokit knows it by the same words. Such a wait goes to the client
    # unless you raise retry.max_retry_after.
    - {status: [403, 429], body: secondary rate, wait: 60s, then: unprocessed}
# Octokit waits 1, 4 and 9 s, and ignores X-Should-Retry. Quicker retries would be spent before its
# own begin, and only add load.
backoff: {base: 2s, jitter: equal}
