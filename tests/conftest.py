"""Gives each scenario a scope, so that what it starts is checked and stopped when it ends."""

from collections.abc import Iterator

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402  (after the line above, so that its assertions explain themselves)


@pytest.fixture(autouse=True)
def scenario_scope() -> Iterator[None]:
    with harness.scope():
        yield
