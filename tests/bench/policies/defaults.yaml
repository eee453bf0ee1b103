# Every default.
