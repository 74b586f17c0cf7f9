"""Runs the gatekeeper's rules against the store and the index. If either fails, the call is allowed."""

import asyncio
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TypeVar

from memory.gatekeeper.calls import Call
from memory.gatekeeper.changes import may_lift_a_block, note_change
from memory.gatekeeper.declarations import Declaration
from memory.gatekeeper.diagnosis import describe, diagnose
from memory.gatekeeper.flags import Flags
from memory.gatekeeper.judge import Judge
from memory.gatekeeper.kinds import MINUTE
from memory.gatekeeper.meaning import Similarity
from memory.gatekeeper.outcomes import note_failure, note_success, release_probes
from memory.gatekeeper.records import FLAGS, CallText, GateRecords, Lookalike
from memory.gatekeeper.verdicts import ALLOW, Verdict
from memory.store import Store, StoreUnavailable, Transaction, open_store
from memory.store.base import META, PURGED_BY_BOT

R = TypeVar("R")

log = logging.getLogger("memory.gatekeeper")

PURGE_BATCH = 1000


@dataclass
class GateEngine:
    agent: str
    threshold: float
    clock: Callable[[], float]
    data_dir: str | Path | None
    store: Store | None
    meaning: Similarity
    exempt: frozenset[str]
    log_only: bool
    on_verdict: Callable[[str, str], object] | None
    _flags: Flags = field(default_factory=lambda: Flags(None))
    _next_purge: float = 0
    _opening: threading.Lock = field(default_factory=threading.Lock)

    def open(self) -> Store:
        with self._opening:
            if self.store is None:
                self.store = open_store(self.data_dir)
            return self.store

    def transact(self, work: Callable[[GateRecords], R]) -> R:
        return self.open().transact(lambda tx: work(GateRecords(tx, self.agent, self.clock())))

    def is_clear(self, tool: str, args: object, declared: Declaration) -> bool:
        """Whether no stored failure could concern the call. Every call runs this, so keep it fast."""
        try:
            now = self.clock()
            return not self._read_flags(now).apply_to(tool, args, declared, now)
        except Exception as error:
            log_error(error)
            return True

    def decide(self, call: Call, step: str = "") -> Verdict:
        return self.announce(call.tool, self._rule(call, step, commit=True))

    async def adecide(self, call: Call, step: str = "") -> Verdict:
        return self.announce(call.tool, await self._arule(call, step, commit=True))

    def peek(self, call: Call) -> Verdict:
        """Return what `decide` would, without storing or logging anything, or using up a grant."""
        return ALLOW if self.log_only else replace(self._rule(call, "", commit=False), probes=())

    async def apeek(self, call: Call, step: str = "") -> Verdict:
        return ALLOW if self.log_only else replace(await self._arule(call, step, commit=False), probes=())

    async def ascreen(self, call: Call, step: str) -> Verdict:
        """Stop a call early if `decide` would stop it. For a call that may run, nothing is recorded."""
        if not (await self.apeek(call, step)).reason:
            return ALLOW
        verdict = await self._arule(call, step, commit=True)
        await self.arelease(verdict.probes)  # The block may have ended since the peek, and taken a probe.
        return self.announce(call.tool, verdict) if verdict.reason else ALLOW

    def _rule(self, call: Call, step: str, *, commit: bool) -> Verdict:
        found = self._judge(call, step, None, commit)
        while not isinstance(found, Verdict):
            found = self._judge(call, step, self._score(call, found), commit)
        return found

    async def _arule(self, call: Call, step: str, *, commit: bool) -> Verdict:
        found: Verdict | dict[str, Lookalike]
        found = await self.offload(lambda: self._judge(call, step, None, commit), ALLOW)
        while not isinstance(found, Verdict):
            scores = await asyncio.to_thread(self._score, call, found)  # It would stall the store's thread.
            found = await self.offload(partial(self._judge, call, step, scores, commit), ALLOW)
        return found

    def announce(self, tool: str, verdict: Verdict) -> Verdict:
        if self.on_verdict:
            self.on_verdict(tool, verdict.ruling)
        if verdict.ruling == "allow":
            return verdict
        prefix = "(log only) " if self.log_only else ""
        log.warning("%s%s [%s] %s", prefix, tool, verdict.id, verdict.log_line)
        return ALLOW if self.log_only else verdict

    def record(self, call: Call, success: bool, detail: object = None) -> None:
        try:
            now = self.clock()
            flags = self._read_flags(now)
            if success and flags.apply_to_call(call, now):
                self.transact(lambda records: note_success(records, call))
            elif success and may_lift_a_block(call) and flags.any_curable(now):
                self.transact(lambda records: note_change(records, call))
            elif not success and not self._is_exempt(call.tool):
                text = describe(detail)
                found, note = diagnose(detail, call, now), CallText.of(call, text)
                self.transact(lambda records: note_failure(records, call, found, note, text))
        except Exception as error:
            log_error(error)

    async def arecord(self, call: Call, success: bool, detail: object = None) -> None:
        await asyncio.shield(self.offload(lambda: self.record(call, success, detail), None))

    def release(self, probes: tuple[str, ...]) -> None:
        """Let another caller retry these failures, because this call ended without an outcome."""
        try:
            if probes:
                self.transact(lambda records: release_probes(records, probes))
        except Exception as error:
            log_error(error)

    async def arelease(self, probes: tuple[str, ...]) -> None:
        if probes:
            await asyncio.shield(self.offload(lambda: self.release(probes), None))

    async def offload(self, work: Callable[[], R], otherwise: R) -> R:
        try:
            return await (self.store.offload(work) if self.store else asyncio.to_thread(work))
        except Exception as error:
            log_error(error)
            return otherwise

    def _judge(
        self, call: Call, step: str, scores: dict[str, float] | None, commit: bool
    ) -> Verdict | dict[str, Lookalike]:
        def rule(records: GateRecords) -> Verdict | dict[str, Lookalike]:
            return Judge(records, call, step, self.threshold, self.log_only).rule(scores)

        try:
            now = self.clock()
            if self._is_exempt(call.tool) or not self._read_flags(now).apply_to_call(call, now):
                return ALLOW
            if commit:
                return self.transact(rule)
            return rule(GateRecords(Transaction(self.open()), self.agent, now))
        except Exception as error:
            log_error(error)
            return ALLOW

    def _is_exempt(self, tool: str) -> bool:
        return tool in self.exempt or any(fnmatchcase(tool, pattern) for pattern in self.exempt)

    def _score(self, call: Call, failed: dict[str, Lookalike]) -> dict[str, float]:
        try:
            return self.meaning.scores(call, failed)
        except Exception as error:
            log_error(error)
            return {}

    def _read_flags(self, now: float) -> Flags:
        store = self.store or self.open()
        if now >= self._next_purge:  # A program that uses the gatekeeper as a library has no purge loop.
            self._next_purge = now + MINUTE
            while not store.get(META.name, PURGED_BY_BOT) and store.purge(now, PURGE_BATCH) == PURGE_BATCH:
                pass
        flags, text = self._flags, store.get(FLAGS.name, self.agent)
        if text != flags.text:
            flags = self._flags = Flags(text)
        return flags


def log_error(error: Exception) -> None:
    # Only the type of any other error is logged, since its message can quote the arguments.
    cause = error if isinstance(error, StoreUnavailable) else type(error).__name__
    log.error("The gatekeeper cannot use its memory, so calls are allowed: %s", cause)
