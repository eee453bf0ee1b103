"""Lets retryd see files or a network of its own, with no need of root."""

import subprocess

import pytest

from .waiting import PATIENCE


def in_namespace(kind: str, setup: str) -> list[str]:
    """A launcher that gives retryd a namespace of its own, prepared by a shell command."""
    launcher = ["unshare", "--map-root-user", kind, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    if subprocess.run([*launcher, "true"], timeout=PATIENCE).returncode != 0:
        pytest.skip("this host allows no user namespace")
    return launcher
