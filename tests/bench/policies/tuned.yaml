# For an upstream that answers in milliseconds, and clients that give up after 5 s.
defaults:
  timeouts: {attempt: 1s}
  budget: {refund: true}
  breaker: {open: 250ms, max_open: 500ms}
  limits: {max_concurrent: 16}
