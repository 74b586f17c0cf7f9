"""Lets background work share a child process, since starting one costs far more than parsing a page."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from bots.documents.child import run_in_child
from bots.documents.contents import ReaderBroken, Unreadable

A = TypeVar("A")
R = TypeVar("R")

MAX_CALLS = 64


@dataclass(eq=False)
class Call:
    function: Callable[[Any], Any]
    argument: Any
    is_taken: bool = False
    answers: tuple[Any, ...] = ()  # This holds the answer once there is one.


_thread = ThreadPoolExecutor(1, thread_name_prefix="documents")
_waiting: list[Call] = []
_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


async def run_in_shared_thread(function: Callable[..., R], *arguments: object) -> R:
    """With a thread for each file of a batch, they would only compete with the event loop, and use memory."""
    return await asyncio.get_running_loop().run_in_executor(_thread, function, *arguments)


async def run_in_shared_child(function: Callable[[A], R], argument: A) -> R:
    """Like `run_in_child` for background work, but calls that wait at the same time run in one child."""
    call = Call(function, argument)
    _waiting.append(call)
    try:
        async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if not call.is_taken:
                await asyncio.sleep(0)  # Calls that were started together with this one can now join it.
                await _run_together([each for each in _waiting if not each.is_taken][:MAX_CALLS])
    finally:
        _waiting.remove(call)
    if not call.answers:
        return await run_in_child(function, argument, person=None)
    if isinstance(call.answers[0], Unreadable):
        raise call.answers[0]
    return cast(R, call.answers[0])


async def _run_together(calls: list[Call]) -> None:
    for call in calls:
        call.is_taken = True
    if len(calls) == 1:
        return
    # If the child dies, each call is repeated alone, so that only the file that caused it is refused.
    with suppress(Unreadable):
        work = [(call.function, call.argument) for call in calls]
        for call, answer in zip(calls, await run_in_child(_call_each, work, person=None), strict=True):
            call.answers = (answer,)


def _call_each(work: list[tuple[Callable[[Any], Any], Any]]) -> list[Any]:
    answers = []
    for function, argument in work:
        try:
            answers.append(function(argument))
        except ReaderBroken:
            raise
        except Unreadable as error:
            answers.append(error.with_traceback(None))
    return answers
