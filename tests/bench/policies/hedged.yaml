# A second attempt for the slowest twentieth of the requests.
defaults:
  hedge: {after: p95}
