"""A circuit breaker for one model: it probes a model that is down, and paces the calls once it is back."""

import asyncio
import logging
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from bots.models.failures import Cause, ModelFailure
from bots.models.slots import Slots
from memory.scope import Scope

log = logging.getLogger(__name__)

# One request can make a sound model fail every time, so it takes this many callers in a row to call it down.
FAILED_CALLERS = 3
# All of the following are in seconds.
FIRST_PAUSE, LONGEST_PAUSE = 1, 8  # The pause between probes doubles from the one to the other.
NEWCOMER_WAIT = 5  # A caller waits this long for a blip to end, and meanwhile may probe after half the pause.
SHORTEST_PROOF = 2  # A probe that has not failed after this long, or more, is taken to be getting an answer.
HUNG_PROBE = 15  # If the model fails by hanging, the next probe does not wait for the last one's timeout.
FIRST_GAP, SHORTEST_GAP, LONGEST_GAP = 0.5, 0.01, 30  # These are gaps between paced calls.
LONGEST_WAIT = 60  # This caps the wait in the line, and how long one Retry-After holds up other callers.
IDLE_RESET = 120  # What we know of a model is out of date after this long without a call.
POLL = 0.2


@dataclass
class Outage:
    failure: ModelFailure
    failed_at: float
    fails_within: float  # The last failure took this long to arrive.
    pause: float
    probing_since: float | None = None


class Breaker:
    """A model is sound, down or paced. Each process finds that out for itself.

    While the model is down, calls fail at once without a request, except for one probe at a time. After a
    good probe, calls start a gap apart. The gap narrows with each answer, and doubles at each rate limit.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._line = Slots(1)
        self._reset()

    def _reset(self) -> None:
        self._outage: Outage | None = None
        self._failed: set[Hashable] = set()  # These callers have failed since the last answer.
        self._arrivals: dict[Hashable, float] = {}  # Each caller first met the outage at this time.
        self._gap = 0.0
        self._used_at = self._released_at = self._slowed_at = self._held_until = -math.inf

    @property
    def is_down(self) -> bool:
        if self._outage and self._outage.probing_since is not None:
            # A long answer must not keep everyone waiting until its end.
            proof = max(SHORTEST_PROOF, 2 * self._outage.fails_within)
            if monotonic() > self._outage.probing_since + proof:
                self._recover()
        return self._outage is not None

    async def wait_for_turn(self, caller: Hashable, scope: Scope | None, *, is_patient: bool) -> None:
        """Wait until a call may start. Raises `ModelFailure` if that is not soon.

        A caller that has another model to ask is not patient, and does not wait at all.
        """
        if monotonic() > self._used_at + IDLE_RESET:
            self._reset()
        self._used_at = monotonic()
        while self.is_down and not self._may_probe(caller):
            if not (is_patient and self._is_newcomer(caller)):
                raise self._refusal()
            await asyncio.sleep(POLL)
        if self._outage or not self._gap:
            return
        ahead = self._line.waiting + (not self._line.free)
        if self._next_release - monotonic() + ahead * self._gap > (LONGEST_WAIT if is_patient else 0):
            raise self._refusal()
        async with self._line.hold(scope):
            # The gap changes with every answer, so the time is looked up again and again.
            while not self._outage and (wait := self._next_release - monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(min(wait, POLL))
            self._released_at = monotonic()

    @contextmanager
    def watch(self, caller: Hashable) -> Iterator[None]:
        """Learn from the request that is made inside. Refuse it if the model has gone down meanwhile."""
        started, probed = monotonic(), self._outage
        if probed:
            if not self._may_probe(caller):
                raise self._refusal()
            probed.probing_since = started
        try:
            yield
        except ModelFailure as failure:
            if failure.is_transient:
                self._note_failure(caller, failure, started, probed)
            else:  # A model that refuses a bad request is there.
                self._note_answer(probed)
            raise
        else:
            self._note_answer(probed)
        finally:
            if probed and probed.probing_since == started:
                probed.probing_since = None

    @property
    def _next_release(self) -> float:
        return max(self._released_at + self._gap, self._held_until)

    def _is_newcomer(self, caller: Hashable) -> bool:
        return monotonic() < self._arrivals.setdefault(caller, monotonic()) + NEWCOMER_WAIT

    def _may_probe(self, caller: Hashable) -> bool:
        """Newcomers go first, so that a few bad requests that keep failing cannot hold up a good one."""
        outage, now = self._outage, monotonic()
        assert outage
        pause = outage.pause / 2 if self._is_newcomer(caller) else outage.pause
        if outage.probing_since is not None and now < outage.probing_since + HUNG_PROBE:
            return False
        return now >= max(outage.failed_at + pause, self._held_until)

    def _refusal(self) -> ModelFailure:
        wait = max(self._held_until - monotonic(), 0)
        if self._outage is None:
            return ModelFailure(Cause.RATE_LIMIT, retry_after=wait)
        # A timeout would put the blame on this caller's request, which was never sent.
        last = self._outage.failure
        cause = Cause.RATE_LIMIT if last.cause is Cause.RATE_LIMIT else Cause.OUTAGE
        return ModelFailure(cause, last.status, retry_after=wait)

    def _note_answer(self, probed: Outage | None) -> None:
        if self._outage is None:
            self._failed.clear()
            self._gap *= 0.95 if self._gap < 4 * FIRST_GAP else 0.8
            if self._gap < SHORTEST_GAP:
                self._gap = 0
        elif self._outage is probed:  # A call that began before the outage says nothing about its end.
            self._recover()

    def _note_failure(
        self, caller: Hashable, failure: ModelFailure, started: float, probed: Outage | None
    ) -> None:
        now, is_limit = monotonic(), failure.cause is Cause.RATE_LIMIT
        self._used_at = now
        if self._outage:
            if self._outage is not probed:
                return
            probed.failure, probed.failed_at, probed.fails_within = failure, now, now - started
            probed.pause = min(2 * probed.pause, LONGEST_GAP if is_limit else LONGEST_PAUSE)
        else:
            self._failed.add(caller)
            if is_limit and started > self._slowed_at:  # Calls that were in flight together count once.
                self._gap, self._slowed_at = min(2 * self._gap, LONGEST_GAP), now
            if len(self._failed) >= FAILED_CALLERS:
                log.warning("model %s keeps failing, so it gets one call at a time for now", self._name)
                self._outage = Outage(failure, now, now - started, FIRST_PAUSE)
                self._gap = (is_limit and self._gap) or FIRST_GAP
        if self._outage or (is_limit and self._gap):
            self._held_until = max(self._held_until, now + min(failure.retry_after, LONGEST_WAIT))

    def _recover(self) -> None:
        log.info("model %s answers again", self._name)
        self._outage, self._released_at = None, monotonic()
        self._failed.clear()
        self._arrivals.clear()
