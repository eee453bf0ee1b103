"""A daemon that looks its upstreams up in a NameServer, and upstreams for a name to lead to."""

from typing import Any

from .name_server import NameServer
from .retryd import Retryd
from .upstream import Upstream
from .wire import reply

HERE = ["127.0.0.1"]
NO_RETRIES = {"max_retries": 0}


def start(names: NameServer, url: str | None = None, search: str = "", **sections: Any) -> Retryd:
    """Each worker has its own cache. Without a pool, each request looks its host up."""
    proxy = Retryd(
        url,
        dns=names.settings,
        env={"LOCALDOMAIN": search or ".", "RES_OPTIONS": "ndots:1"},
        process={"workers": 1},
        timeouts={"pool_idle": 0},
        breaker={"enabled": False},
        running=False,
    )
    proxy.configure(**sections)
    proxy.start()
    return proxy


def url_of(upstream: Upstream, host: str = "app.test") -> str:
    return f"http://{host}:{upstream.port}"


def twins(*hosts: str) -> tuple[Upstream, ...]:
    """Upstreams on one port, each of which answers with its own address."""
    first = Upstream(reply(body=hosts[0].encode()), host=hosts[0])
    others = [Upstream(reply(body=host.encode()), host=host, port=first.port) for host in hosts[1:]]
    return first, *others
