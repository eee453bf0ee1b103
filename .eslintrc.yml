root: true
extends: eslint:recommended
env: {browser: true, es6: true}
parserOptions: {ecmaVersion: 2020}
rules:
  curly: error
  eqeqeq: [error, smart]
  max-len: [error, 100]
  no-eval: error
  no-var: error
  prefer-const: error
  # Upstream names come from clients, so the page must never build markup from strings.
  no-restricted-properties:
    - error
    - {property: innerHTML}
    - {property: outerHTML}
    - {property: insertAdjacentHTML}
