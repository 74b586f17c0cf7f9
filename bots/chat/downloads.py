"""Reading a body whose stated size cannot be trusted."""

from collections.abc import AsyncIterable


async def read_at_most(chunks: AsyncIterable[bytes], max_bytes: int, too_large: Exception) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)
