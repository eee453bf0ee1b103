"""HTTP/2 for either end of a chaos run. python3-h2 raises at whatever breaks the protocol."""

import contextlib
import struct
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import StreamClosedError
from harness.h2_peer import GOAWAY, MAX_STREAM_ID, frame

from .link import Fields, Handler, Link, Stream, ignore


class Http2(Link):
    multiplexed = True

    def __init__(self, on_request: Handler | None = None) -> None:
        super().__init__(on_request)
        self._h2 = H2Connection(
            H2Configuration(
                client_side=on_request is None,
                header_encoding="latin-1",
                validate_outbound_headers=False,
                normalize_outbound_headers=False,
                normalize_inbound_headers=False,
            )
        )
        self._unsent: dict[int, tuple[memoryview, bool]] = {}  # a body, and whether it ends
        self._newest = 0
        self._last_id = MAX_STREAM_ID

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._h2.initiate_connection()
        self._flush()

    def open(self) -> Stream:
        stream = Stream(self, self._h2.get_next_available_stream_id())
        self.streams[stream.id] = stream
        return stream

    def send(self, stream: Stream, fields: Fields, body: bytes, share: float = 1) -> None:
        if not self._is_open or (self.on_request and stream.id not in self._h2.streams):
            return
        with contextlib.suppress(StreamClosedError):
            self._h2.send_headers(stream.id, fields.items(), end_stream=share == 1 and not body)
            if body:
                self._unsent[stream.id] = memoryview(body)[: int(len(body) * share)], share == 1
        self._flush()

    def abort(self, stream: Stream, abruptly: bool) -> None:
        self._reset(stream, ErrorCodes.INTERNAL_ERROR if abruptly else ErrorCodes.NO_ERROR)

    def refuse(self, stream: Stream) -> None:
        self._reset(stream, ErrorCodes.REFUSED_STREAM)

    def go_away(self, refused: Stream | None = None) -> None:
        """Serves no stream after the newest. That one is not served either if it is `refused`."""
        self._last_id = min(self._last_id, max(refused.id - 2, 0) if refused else self._newest)
        # By hand, since python3-h2 would take it for the end of every stream.
        self.write(frame(GOAWAY, 0, struct.pack("!II", self._last_id, 0)))
        if refused:
            self.end(refused, complete=False)

    def data_received(self, data: bytes) -> None:
        for event in self._h2.receive_data(data):
            if self.usable:
                self._take(event)
        self._flush()

    def _take(self, event: Any) -> None:
        if isinstance(event, events.ConnectionTerminated):
            self.drop(abruptly=False)
        elif isinstance(event, events.DataReceived):
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.RequestReceived) and event.stream_id <= self._last_id:
            self._newest = event.stream_id
            self.streams[self._newest] = Stream(self, self._newest, self.on_request or ignore)
        if stream := self.streams.get(getattr(event, "stream_id", 0)):
            self._take_on_stream(event, stream)

    def _take_on_stream(self, event: Any, stream: Stream) -> None:
        if isinstance(event, (events.RequestReceived, events.ResponseReceived)):
            stream.fields = dict(event.headers or ())
            stream.on_head(stream)
        elif isinstance(event, events.DataReceived):
            stream.body += event.data
        elif isinstance(event, (events.StreamEnded, events.StreamReset)):
            self.end(stream, complete=isinstance(event, events.StreamEnded))

    def _reset(self, stream: Stream, code: int) -> None:
        if self._is_open:
            with contextlib.suppress(StreamClosedError):
                self._h2.reset_stream(stream.id, code)
            self._flush()
        self.end(stream, complete=False)

    @property
    def _is_open(self) -> bool:
        """A GOAWAY closes python3-h2's end before the events that came with it are looked at."""
        return self.usable and self._h2.state_machine.state.name != "CLOSED"

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        if self._is_open:
            for stream_id, (body, ends) in unsent.items():
                with contextlib.suppress(StreamClosedError):
                    self._push(stream_id, body, ends)
        if data := self._h2.data_to_send():
            self.write(data)

    def _push(self, stream_id: int, body: memoryview, ends: bool) -> None:
        while size := max(min(len(body), self._h2.local_flow_control_window(stream_id), 16384), 0):
            piece, body = body[:size], body[size:]
            self._h2.send_data(stream_id, bytes(piece), end_stream=ends and not body)
            if not body:
                return
        if body:
            self._unsent[stream_id] = body, ends
