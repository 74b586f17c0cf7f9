"""Joins the chunks of plain text in Gemini's stream, before its SDK and LangChain build objects for each."""

import json
from collections.abc import AsyncIterator
from typing import Any

from google.genai import types

from bots.models.streaming import Completion, Watchdog


async def with_text_joined(
    stream: AsyncIterator[types.HttpResponse], completion: Completion, watchdog: Watchdog
) -> AsyncIterator[types.HttpResponse]:
    """Passes on each run of text as one chunk. Until the run ends, its pieces go straight to the draft."""
    run: list[str] = []
    fields: dict[str, Any] = {}  # Token counts are running totals, so the latest ones hold for the run.

    def end_run() -> types.HttpResponse:
        fields["candidates"][0]["content"]["parts"] = [{"text": "".join(run)}]
        joined = types.HttpResponse(body=json.dumps(fields))
        del completion.pieces[-len(run) :]  # They come back at once, through LangChain.
        run.clear()
        fields.clear()
        return joined

    try:
        async for response in stream:
            chunk = json.loads(response.body or "{}")
            if text := _plain_text(chunk):
                run.append(text)
                fields.update(chunk)
                completion.pieces.append(text)
                watchdog.feed()
                continue
            if run:
                yield end_run()
            yield response
    except Exception:
        if run:  # The SDK may resume a broken stream, and must know what has arrived.
            yield end_run()
        raise
    if run:
        yield end_run()


def _plain_text(chunk: Any) -> str:
    """Returns the chunk's text, unless it also has a thought, a signature, a reason to finish or the like."""
    match chunk:
        case {"candidates": [{"content": {"parts": [{"text": str(text), **of_part}]}, **of_candidate}]}:
            return text if not of_part and of_candidate.keys() <= {"index"} else ""
    return ""
