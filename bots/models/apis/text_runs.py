"""Joins a stream's pieces of text, before an SDK and LangChain build their objects for each one."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, NamedTuple

from bots.models.streaming import Completion, Watchdog

# An SDK's client serves many calls at once, and has no way to hand this to its stream.
current_call: ContextVar[tuple[Completion, Watchdog]] = ContextVar("current_call")


class TextEvent(NamedTuple):
    block: object  # Only pieces of the same block are joined.
    text: str
    with_text: Callable[[str], Any]  # It returns the SDK's event with another text.
    is_shown: bool = True  # People see the answer as it comes, but not thoughts or a call's arguments.


ReadText = Callable[[Any], TextEvent | None]  # It returns None for an event that is more than plain text.


async def with_text_joined(events: AsyncGenerator[Any], read_text: ReadText) -> AsyncGenerator[Any]:
    """Passes on each run of text as one event. Until the run ends, its pieces go straight to the draft."""
    completion, watchdog = current_call.get()
    run: list[TextEvent] = []

    def end_run() -> Any:
        # The last event is kept, because any token counts in it are running totals.
        joined = run[-1].with_text("".join(each.text for each in run))
        if run[-1].is_shown:
            del completion.pieces[-len(run) :]  # They come back at once, through LangChain.
        run.clear()
        return joined

    try:
        async with aclosing(events):
            async for event in events:
                piece = read_text(event)
                if run and not (piece and piece.text and piece.block == run[-1].block):
                    yield end_run()
                if piece and piece.text:
                    run.append(piece)
                    watchdog.feed()
                    if piece.is_shown:
                        completion.pieces.append(piece.text)
                else:
                    yield event
    except Exception:
        if run:  # Gemini's SDK may resume a broken stream, and must know what has arrived.
            yield end_run()
        raise
    if run:
        yield end_run()


def join_text_in_streams(client: Any, read_text: ReadText) -> None:
    """Applies `with_text_joined` to the server-sent events of OpenAI's or Anthropic's client."""
    make_decoder = client._make_sse_decoder

    def make_joining_decoder(*options: Any) -> Any:
        decoder = make_decoder(*options)
        decode = decoder.aiter_bytes
        decoder.aiter_bytes = lambda blocks: with_text_joined(decode(blocks), read_text)
        return decoder

    client._make_sse_decoder = make_joining_decoder
