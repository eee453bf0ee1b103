# GitHub's APIs, as its documentation and Octokit's retry and throttling plugins treat them.
errors: github
retry:
  conditions: [connect-failure, reset, timeout, 429, 5xx]
  # A request that was rate limited never ran. A 403 that names a wait counts as a 429.
  unprocessed_statuses: [429]
  # As in the git profile.
  safe_suffixes: [/git-upload-pack]
  rules:
    # A secondary limit that names no wait lasts at least a minute.
    - {status: [403, 429], body: secondary rate limit, wait: 60s, then: unprocessed}
