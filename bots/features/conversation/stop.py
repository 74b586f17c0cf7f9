"""The `stop` command ends a running turn, or cancels the person's messages that wait for one."""

from bots.chat import Card
from bots.features.conversation.commands import conversations_meant
from bots.i18n import speaking, tr
from bots.i18n.formats import (
    format_list,
)
from bots.sessions.inbox import INBOX
from bots.sessions.journal import ATTEMPTS, Attempt, Outcome
from bots.sessions.session import Session
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Transaction


async def stop_command(core: Core, request: Request) -> Card:
    def stop_all(tx: Transaction) -> list[bool]:
        return [_stop(tx, core, session, request) for session in conversations_meant(tx, request)]

    if any(await core.store.atransact(stop_all)):
        return Card(tr("Stopped."))
    return Card(tr("Nothing of yours is running here. Only the asker or an operator can stop an answer."))


def _stop(tx: Transaction, core: Core, session: Session, request: Request) -> bool:
    attempt = tx.get(ATTEMPTS, session.id)
    if attempt and not attempt.outcome:
        # Outside the turn's own conversation, even an admin stops only their own turns.
        is_here = session.id == request.place.session
        may_stop = is_here and attempt.may_be_stopped_by(request.person, request.is_operator)
        if attempt.to.author.key == request.person.key or may_stop:
            # Everyone there reads the reply, so it is in the place's language and not the person's.
            with speaking(core.rules.language(attempt.to.place, attempt.to.author)):
                attempt.end(tx, core.jobs, _stopped_outcome(attempt))
            return True
    if request.argument == "this":  # A reply's Stop button applies only to the running turn.
        return False
    # The stop may have arrived before its turn began, so their waiting messages are removed.
    waiting = [
        key
        for key, entry in tx.read(INBOX.of(session.id)).items()
        if entry.wants_answer and entry.message.author.key == request.person.key
        if not attempt or key not in attempt.entries
    ]
    for key in waiting:
        tx.delete(INBOX.of(session.id), key)
        session.save(tx)
    return bool(waiting)


def _stopped_outcome(attempt: Attempt) -> Outcome:
    """A stop undoes nothing, so both the person and the model's next turn are told what had begun."""
    tools = dict.fromkeys(call.tool for call in attempt.calls if call.started)
    if not tools:
        return Outcome("stopped", tr("_Stopped._"))
    names = [f"`{name}`" for name in tools]
    shown = tr("_Stopped._ Already started, and not undone: {tools}.", tools=format_list(names))
    for_model = f"(Stopped before an answer. Already started, and not undone: {', '.join(names)}.)"
    return Outcome("stopped", shown, for_model)
