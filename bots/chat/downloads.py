"""Reading a body whose stated size cannot be trusted."""

import io
from collections.abc import AsyncIterable


async def read_at_most(chunks: AsyncIterable[bytes], max_bytes: int, too_large: Exception) -> bytes:
    body = io.BytesIO()  # It hands over its bytes without the copy that a bytearray would need.
    async for chunk in chunks:
        body.write(chunk)
        if body.tell() > max_bytes:
            raise too_large
    return body.getvalue()
