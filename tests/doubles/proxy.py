"""An HTTP proxy on loopback that leads to one double, whatever address it is asked for."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """`seen` has all that clients sent. With `tls`, it also stands in for the double's HTTPS in a tunnel."""

    def __init__(self, double, tls=None):
        self.seen = bytearray()
        self._port, self._tls = urlsplit(double.url).port, tls

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _serve(self, reader, writer):
        from_double, to_double = await asyncio.open_connection("127.0.0.1", self._port)
        if self._tls:
            self.seen += await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(self._tls)
        await asyncio.gather(_pipe(reader, to_double, self.seen), _pipe(from_double, writer, bytearray()))


async def _pipe(reader, writer, record):
    with suppress(OSError):
        while data := await reader.read(65536):
            record += data
            writer.write(data)
    writer.close()
