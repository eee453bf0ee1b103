"""Writes seen/. It is run again only to add a probe, in tests/, on a build of commit e382937:

    RETRYD_BUILD=DIRECTORY python3 -m released.record
"""

import json
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import PATIENCE, Retryd, scope

from . import commands, settings, traffic

SEEN = Path(__file__).with_name("seen")

PROBES: list[Callable[[], dict[str, Any]]] = [
    settings.schema,
    settings.policy_values,
    settings.presets,
    settings.other_values,
    settings.examples,
    commands.commands,
    commands.flags_and_signals,
    commands.simulator,
    traffic.headers,
    traffic.admin_routes,
    traffic.status,
    traffic.metrics,
]


def fleet_script() -> bytes:
    """The last word of a sidecar's first command, which is SCRIPT LOAD."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        Retryd(fleet={"redis": f"redis://127.0.0.1:{listener.getsockname()[1]}"})
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            length = [stream.readline() for _ in range(6)][-1]
            return stream.read(int(length[1:]))


def _format(value: Any, indent: str = "") -> str:
    """JSON with a line for each member, but for an object that fits on one."""
    line = json.dumps(value)
    if not isinstance(value, dict) or len(line) < 160:
        return line
    inner = indent + " "
    members = (f"{inner}{json.dumps(key)}: {_format(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def main() -> None:
    SEEN.mkdir(exist_ok=True)
    for probe in PROBES:
        with scope():
            (SEEN / f"{probe.__name__}.json").write_text(_format(probe()) + "\n")
    with scope():
        (SEEN / "fleet.lua").write_bytes(fleet_script())


if __name__ == "__main__":
    main()
