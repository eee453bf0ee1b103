"""All that the first release offered still works. tests/released says what that was."""

import json
import re

import pytest
from harness import Redis, wait_until
from harness.fleet import SLACK, joined
from released import settings
from released.record import PROBES, SEEN


def recorded(name):
    return json.loads((SEEN / f"{name}.json").read_text())


def losses(then, now, path=""):
    """An object may have gained members. Anything else must be equal."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{path} was {then!r}, and is {now!r}"]
    found = []
    for name, value in then.items():
        where = f"{path}/{name}"
        found += losses(value, now[name], where) if name in now else [f"{where} is gone"]
    return found


@pytest.mark.parametrize("probe", PROBES, ids=lambda probe: probe.__name__)
def test_nothing_is_lost(probe):
    found = losses(recorded(probe.__name__), json.loads(json.dumps(probe())))
    assert not found, "\n".join(found)


def test_a_loss_is_noticed_and_a_gain_is_not():
    then = {"kept": {"a": 1}, "changed": {"b": "number"}, "removed": None}
    now = {"kept": {"a": 1, "new": 2}, "changed": {"b": "string"}}
    assert losses(then, now) == ["/changed/b was 'number', and is 'string'", "/removed is gone"]


def test_the_probes_write_every_key_of_the_first_release():
    keys = {f"{section}.{name}" for section, names in recorded("schema").items() for name in names}
    levels = r"^(defaults|upstreams\.app(\.routes)?)\."
    unlevelled = {re.sub(levels, "", key) for key in keys - set(settings.OTHERS)}
    assert unlevelled == {"preset", *settings.UPSTREAM_POLICY}


def test_a_sidecar_of_the_first_release_is_counted_and_shares_the_bucket():
    redis, script = Redis(), (SEEN / "fleet.lua").read_text()

    def old_sidecar(key, *arguments):
        printed = redis.command("EVAL", script, 1, f"retryd:v1:4:test:{key}", "old", *arguments)
        return [int(word) for word in printed.split()]

    def old_sidecar_takes(tokens):
        """Returns the tokens granted, the thousandths left, and whether the settings differ."""
        return old_sidecar("budget:app", 12, 0, 0.1, 0, 0, tokens, 0, 0)

    (sidecar,) = joined(1, redis.url, budget={"ratio": 0.1})
    wait_until(lambda: old_sidecar("sidecars") == [2] == [sidecar.status()["fleet"]["size"]], "two")
    assert old_sidecar_takes(5) == [5, 7000, 0]
    assert 7 - SLACK <= sidecar.spend() <= 7
    assert old_sidecar_takes(1) == [0, 0, 0]
    assert not sidecar.log_lines("fleet budget")
