# Git's smart HTTP protocol. With `profile: auto`, every host that has no other profile gets the
# `retry` section. The rest is for a host that is known to serve git, so it needs `profile: git`.
retry:
  # A fetch is a POST that only reads. A push goes to git-receive-pack, and is not repeated.
  safe_suffixes: [/git-upload-pack]
# A fetch is costly to serve, and takes long enough that a second more is not felt.
backoff: {base: 1s, jitter: equal}
# Git makes no retries, so each fetch that is refused after an outage has ended is lost.
breaker: {open: 50ms, max_open: 50ms}
