"""Caps the model calls in flight, and shares the wait fairly."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from memory.scope import Scope

Waiters = deque[asyncio.Future[None]]


class GaveWay(Exception):
    """Upkeep was cut short, for a person who needs its slot."""


class Slots:
    """Places take turns, and within a place people do. Upkeep runs only when nobody waits."""

    def __init__(self, count: int) -> None:
        self.free = count
        self.waiting = 0
        self._places: dict[str, dict[str, Waiters]] = {}
        self._upkeep: Waiters = deque()
        self._yielding: list[asyncio.Timeout] = []  # one for each running call that will give way

    @asynccontextmanager
    async def hold(self, scope: Scope | None, *, gives_way: bool = False) -> AsyncIterator[None]:
        if self.free:
            self.free -= 1
        else:
            await self._wait(scope)
        cut = asyncio.timeout(None)
        try:
            async with cut:
                if gives_way:
                    self._yielding.append(cut)
                yield
        except TimeoutError:
            if cut.expired():
                raise GaveWay from None
            raise
        finally:
            if cut in self._yielding:
                self._yielding.remove(cut)
            self._release()

    async def _wait(self, scope: Scope | None) -> None:
        turn = asyncio.get_running_loop().create_future()
        line = (
            self._places.setdefault(scope.place, {}).setdefault(scope.person, deque())
            if scope
            else self._upkeep
        )
        line.append(turn)
        if scope and self._yielding:
            self._yielding.pop().reschedule(0)
        self.waiting += 1
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # the slot had just been handed over
                self._release()
            raise
        finally:
            self.waiting -= 1

    def _release(self) -> None:
        while self._places or self._upkeep:
            turn = self._next_person() if self._places else self._upkeep.popleft()
            if not turn.cancelled():
                turn.set_result(None)
                return
        self.free += 1

    def _next_person(self) -> asyncio.Future[None]:
        # Taking a key out and putting it back sends it to the end of the line.
        people = self._places.pop(place := next(iter(self._places)))
        line = people.pop(person := next(iter(people)))
        turn = line.popleft()
        if line:
            people[person] = line
        if people:
            self._places[place] = people
        return turn
