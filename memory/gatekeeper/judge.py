"""The rules. A block needs evidence, a hold needs suspicion, and everything else is allowed."""

from dataclasses import dataclass, replace

from memory.gatekeeper.calls import Call, digest
from memory.gatekeeper.changes import ruling_after_change
from memory.gatekeeper.kinds import HOUR, MINUTE, Kind
from memory.gatekeeper.lesson_records import Lesson
from memory.gatekeeper.lessons import lessons_against
from memory.gatekeeper.records import (
    DECISIONS,
    FAILURES,
    PENDING,
    Decision,
    Failure,
    Kin,
    Note,
    Pending,
    Records,
    Ruling,
)
from memory.gatekeeper.verdicts import ALLOW, Grant, Rule, Verdict, hold_for, stop
from memory.scope import Scope

PROBE_SECONDS = 2 * MINUTE  # after that, a probe that never reported back is given to the next caller
GRANT_SECONDS = 15 * MINUTE
REPEAT_SECONDS = HOUR
LOWEST_LOGGED_SIMILARITY = 0.5

Doubt = tuple[Rule, Failure]


@dataclass
class Judge:
    records: Records
    call: Call
    step: str  # calls that a model made together are not repeats of each other
    threshold: float
    log_only: bool

    def rule(self, scores: dict[str, float] | None) -> Verdict | dict[str, Kin]:
        """The verdict; or, if it takes `scores` and there are none yet, the failed calls to score."""
        now = self.records.now
        same = self.records.get(FAILURES, self.call.key)
        service = self.records.get(FAILURES, self.call.service_key)
        evidence = [(Rule.SAME, same)] if same else []
        evidence += [(Rule.WHOLE_SERVICE, service)] if service and service.whole_service else []
        live = [(self._weigh(doubt[1]), doubt) for doubt in evidence if doubt[1].blocks(now)]
        lessons = lessons_against(self.records, self.call)
        if blocks := [doubt for ruling, doubt in live if ruling == "block"]:
            if self._spend_grant(blocks):
                return self._probe(evidence)
            longest = max(blocks, key=lambda doubt: (doubt[1].stated_until > now, doubt[1].until))
            return self._stop("block", longest, lessons)

        softened = next((doubt for ruling, doubt in live if ruling == "hold"), None)
        doubt, similarity = softened or self._suspicion(same, service), None
        if lessons and not doubt:
            if self._is_repeat():
                return self._probe(evidence)
            self._log("hold", Rule.LESSON, Kind.INVALID)
            return hold_for(lessons)
        if not doubt and not same and (candidates := self._candidates()):
            if scores is None:
                return candidates
            doubt, similarity = self._most_similar(scores)
        if doubt and similarity is not None and similarity < self.threshold:
            self._log("allow", doubt[0], doubt[1].kind, similarity)
        elif doubt and not any([self._is_repeat(), self._spend_grant([doubt])]):
            return self._stop("hold", doubt, lessons, similarity)
        return self._probe(evidence)

    def _weigh(self, failure: Failure) -> Ruling:
        """A failure inside its window blocks, unless it may not apply to this call."""
        call = self.call
        if ruling := ruling_after_change(self.records, call, failure):
            return ruling
        if failure.first_call and (call.service_is_guessed or call.tool not in failure.tools):
            return "hold"
        met_only_by_another = len(failure.people) < 2 and digest(call.scope.person) not in failure.people
        # "Already delivered" or "no such file" tells how things stood for them. A write depends on that.
        depends_on_state = call.declared.read_only is False and failure.kind in (Kind.NOT_FOUND, Kind.UNKNOWN)
        may_not_apply = failure.kind.is_personal or (depends_on_state and not failure.stated_until)
        return "hold" if may_not_apply and met_only_by_another else "block"

    def _suspicion(self, same: Failure | None, service: Failure | None) -> Doubt | None:
        if same and same.lasting and not self._is_cured(same):
            return Rule.SAME, same
        for key in reversed(self.records.kin(self.call.near_key)):
            if key != self.call.key and (near := self._unrefuted(key)):
                return Rule.NEAR, near
        if service and self.records.now < service.until and not self._is_another_tools_outage(service):
            return Rule.SERVICE, service
        return None

    def _is_another_tools_outage(self, service: Failure) -> bool:
        """One tool that times out says little about the rest of its MCP server."""
        is_guessed_outage = self.call.service_is_guessed and service.kind is Kind.OUTAGE
        return is_guessed_outage and len(service.tools) < 2 and self.call.tool not in service.tools

    def _is_cured(self, failure: Failure) -> bool:
        return ruling_after_change(self.records, self.call, failure) == "allow"

    def _unrefuted(self, key: str) -> Failure | None:
        """Another call's failure, unless this call has worked since, or a change may have cured it."""
        failure, worked_at = self.records.get(FAILURES, key), self.records.succeeded_at(self.call.key)
        stands = failure and (worked_at is None or worked_at < failure.at) and not self._is_cured(failure)
        return failure if stands else None

    def _candidates(self) -> dict[str, Kin]:
        kin = self.records.kin(self.call.shape_key) if self.call.words else {}
        # In the turn that saw the failure, a reworded call is most likely the correction.
        elsewhere = {key: each for key, each in kin.items() if not each.turn or each.turn != self.call.turn}
        return elsewhere if any(map(self._unrefuted, reversed(elsewhere))) else {}

    def _most_similar(self, scores: dict[str, float]) -> tuple[Doubt | None, float | None]:
        for key, score in sorted(scores.items(), key=lambda item: -item[1]):
            if score >= min(self.threshold, LOWEST_LOGGED_SIMILARITY) and (failure := self._unrefuted(key)):
                return (Rule.SIMILAR, failure), score
        return None, None

    def _is_repeat(self) -> bool:
        pending = self.records.get(PENDING, digest(self.call.key, self.call.caller))
        if not pending or not pending.held or (self.step and self.step == pending.step):
            return False
        if decision := self.records.get(DECISIONS, pending.decision):
            self.records.put(DECISIONS, pending.decision, replace(decision, ran=True))
        return True

    def _spend_grant(self, doubts: list[Doubt]) -> bool:
        now, who = self.records.now, digest(self.call.scope.person)
        granted = [failure for _, failure in doubts if now < failure.grants.get(who, 0)]
        if not granted or any(now < failure.stated_until for _, failure in doubts):
            return False
        for failure in granted:
            del failure.grants[who]
            self.records.put(FAILURES, failure.key, failure)
        return True

    def _probe(self, evidence: list[Doubt]) -> Verdict:
        """Allow the call, and keep others back until its outcome is known."""
        for _, failure in evidence:
            failure.probe_until = self.records.now + PROBE_SECONDS
            self.records.put(FAILURES, failure.key, failure)
        return replace(ALLOW, probes=tuple(failure.key for _, failure in evidence))

    def _stop(
        self, ruling: Ruling, doubt: Doubt, lessons: list[Lesson], similarity: float | None = None
    ) -> Verdict:
        rule, failure = doubt
        self._log(ruling, rule, failure.kind, similarity)
        here = self.call.scope.workspace
        if ruling == "block" and here not in ("", failure.workspace, *failure.blocked_in):
            failure.blocked_in.append(here)
            self.records.put(FAILURES, failure.key, failure)
        return stop(ruling, rule, failure, lessons, self.call, self.records.now)

    def _log(self, ruling: Ruling, rule: Rule, kind: Kind, similarity: float | None = None) -> None:
        call, now = self.call, self.records.now
        runs = self.log_only or ruling == "allow"
        key = self.records.log(Decision(now, call.tool, ruling, rule, kind, Note.of(call), similarity, runs))
        if runs or ruling == "hold":
            pending = Pending(now + REPEAT_SECONDS, key, ruling == "hold", self.step)
            self.records.put(PENDING, digest(call.key, call.caller), pending)


def grant_probe(records: Records, id: str, scope: Scope) -> Grant:
    failure, now = records.find(id), records.now
    if failure is None or not (failure.lasting or now < max(failure.until, failure.probe_until)):
        return Grant.NOT_BLOCKED
    if now < failure.stated_until:
        return Grant.TOO_EARLY
    failure.grants[digest(scope.person)] = now + GRANT_SECONDS
    records.put(FAILURES, failure.key, failure)
    return Grant.GRANTED
