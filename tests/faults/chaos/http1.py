"""HTTP/1.1 for either end of a chaos run."""

from harness import chunk

from .link import Fields, Link, Stream, ignore


def encode(fields: Fields, body: bytes) -> bytes:
    if ":status" in fields:
        lines = [f"HTTP/1.1 {fields[':status']} Scripted"]
    else:
        lines = [f"{fields[':method']} {fields[':path']} HTTP/1.1", f"host: {fields[':authority']}"]
    lines += [f"{name}: {value}" for name, value in fields.items() if name[0] != ":"]
    if body and "content-length" not in fields:
        lines.append("transfer-encoding: chunked")
        body = chunk(body[:1]) + chunk(body[1:]) + chunk(b"")
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


def _decode_head(text: str) -> Fields:
    start, *lines = text.split("\r\n")
    first, second, _ = start.split(" ", 2)
    fields = {":status": second} if first == "HTTP/1.1" else {":method": first, ":path": second}
    for line in lines:
        name, _, value = line.partition(": ")
        fields[name.lower()] = value
    return fields


class Http1(Link):
    _input = b""
    _left = 0  # of the body, or of its chunk
    _chunked = False

    def open(self) -> Stream:
        self.streams[0] = Stream(self, 0)
        return self.streams[0]

    def send(self, stream: Stream, fields: Fields, body: bytes, share: float = 1) -> None:
        data = encode(fields, body)
        self.write(data[: int(len(data) * share)])

    def abort(self, stream: Stream, abruptly: bool) -> None:
        self.drop(abruptly)

    def data_received(self, data: bytes) -> None:
        self._input += data
        while self._input and not self.dropped and self._advance():
            pass

    def _advance(self) -> bool:
        """Returns whether it took any input."""
        stream = self.streams.get(0)
        if not stream or not stream.fields:
            return self._read_head(stream)
        if not self._left:
            return self._read_chunk_size(stream)
        piece, self._input = self._input[: self._left], self._input[self._left :]
        stream.body += piece
        self._left -= len(piece)
        if not self._left and not self._chunked:
            self.end(stream, complete=True)
        return True

    def _read_head(self, stream: Stream | None) -> bool:
        head, found, rest = self._input.partition(b"\r\n\r\n")
        if not found:
            return False
        assert stream or self.on_request, f"a response to no request: {head!r}"
        stream = self.streams[0] = stream or Stream(self, 0, self.on_request or ignore)
        self._input = rest
        stream.fields = _decode_head(head.decode("latin-1"))
        self._chunked = "transfer-encoding" in stream.fields
        self._left = int(stream.fields.get("content-length", 0))
        stream.on_head(stream)
        if not self._left and not self._chunked:
            self.end(stream, complete=True)
        return True

    def _read_chunk_size(self, stream: Stream) -> bool:
        """The line end after a chunk's data is taken with the next size."""
        line, found, rest = self._input.removeprefix(b"\r\n").partition(b"\r\n")
        if not found or (line == b"0" and len(rest) < 2):
            return False
        self._left = int(line, 16)
        self._input = rest if self._left else rest[2:]
        if not self._left:
            self.end(stream, complete=True)
        return True
