# Git's smart HTTP protocol. With `profile: auto`, every host that has no other profile gets this.
retry:
  # A fetch is a POST that only reads. A push goes to git-receive-pack, and is not repeated.
  safe_suffixes: [/git-upload-pack]
