"""An OTLP/HTTP collector that holds each export to the letter of the specification."""

import re
from dataclasses import dataclass
from typing import Any

from .upstream import Step, Upstream
from .waiting import wait_until
from .wire import Message, fetch, reply

EXPORTED = reply(200, {"Content-Type": "application/json"}, b"{}")
SERVER, CLIENT, CONSUMER = 2, 3, 5

_VALUES = {("stringValue", "str"), ("intValue", "str"), ("boolValue", "bool")}
_MEMBERS = set(
    "traceId spanId parentSpanId traceState flags name kind startTimeUnixNano endTimeUnixNano"
    " attributes status".split()
)


def _attributes(holder: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for attribute in holder["attributes"]:
        [(kind, value)] = attribute["value"].items()
        assert (kind, type(value).__name__) in _VALUES
        assert attribute["key"] not in found
        found[attribute["key"]] = int(value) if kind == "intValue" else value
    return found


@dataclass
class Span:
    """span["key"] is an attribute, its own or its resource's, or None."""

    raw: dict[str, Any]
    attributes: dict[str, Any]

    def __post_init__(self) -> None:
        assert set(self.raw) <= _MEMBERS
        assert re.fullmatch(r"[0-9a-f]{32}", self.raw["traceId"]) and int(self.raw["traceId"], 16)
        assert re.fullmatch(r"[0-9a-f]{16}", self.id) and int(self.id, 16)
        assert re.fullmatch(r"([0-9a-f]{16})?", self.parent)
        assert isinstance(self.raw["startTimeUnixNano"], str) and self.start <= self.end
        assert (self.raw.get("status", {}).get("code") == 2) == (self["error.type"] is not None)

    def __getitem__(self, key: str) -> Any:
        return self.attributes.get(key)

    @property
    def id(self) -> str:
        return str(self.raw["spanId"])

    @property
    def parent(self) -> str:
        return str(self.raw["parentSpanId"])

    @property
    def start(self) -> float:
        return int(self.raw["startTimeUnixNano"]) / 1e9

    @property
    def end(self) -> float:
        return int(self.raw["endTimeUnixNano"]) / 1e9

    @property
    def traceparent(self) -> str:
        return f"00-{self.raw['traceId']}-{self.id}-01"


def spans_in(*exports: Message) -> list[Span]:
    return [
        Span(span, _attributes(batch["resource"]) | _attributes(span))
        for export in exports
        for batch in export.json()["resourceSpans"]
        for scope in batch["scopeSpans"]
        for span in scope["spans"]
    ]


class Collector(Upstream):
    def __init__(self, *script: Step, **options: Any) -> None:
        super().__init__(*(script or [EXPORTED]), **options)

    @property
    def spans(self) -> list[Span]:
        """In the order of their export: each request's, and then its attempts'."""
        return spans_in(*(each for each in self.requests if each.complete and each.body))

    def wait_for_spans(self, count: int) -> list[Span]:
        wait_until(lambda: len(self.spans) >= count, f"{count} spans")
        return self.spans

    def last_spans(self) -> list[Span]:
        """Once the sender has exited. Connections are accepted in order, so none is missed."""
        fetch(self.address)
        self.wait_for_open_connections(0)
        return self.spans
