"""Listing and cancelling one's reminders."""

from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.features.reminders.records import REMINDERS, Reminder, reminders_in
from bots.i18n import tr
from bots.jobs.queue import JobQueue
from bots.sessions.removals import is_removed
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Transaction

MAX_BUTTONS = 25


async def reminders_command(core: Core, request: Request) -> Card:
    return await core.store.atransact(lambda tx: _list_or_cancel(tx, core.jobs, request))


def _list_or_cancel(tx: Transaction, jobs: JobQueue, request: Request) -> Card:
    # One server never sees another's reminders. A Discord DM is in no server.
    here = request.place.workspace
    theirs = {
        key: reminder
        for key, reminder in tx.read(REMINDERS.of(request.person.key)).items()
        if not here or reminder.made_by.place.workspace in ("", here)
        if not is_removed(tx, reminder.made_by.place)
    }
    if request.is_operator and request.place.kind != "dm":
        theirs = reminders_in(tx, request.place) | theirs
    match request.argument.lower().replace("`", "").split():
        case [] if not theirs:
            return Card(
                tr('You have no reminders. Ask me for one: "remind me tomorrow at 9 to call the bank".')
            )
        case []:
            ordered = sorted(theirs.values(), key=lambda reminder: reminder.next_at)
            lines = [_reminder_line(each, request) for each in ordered]
            buttons = (
                Button(tr("Cancel {id}", id=each.id), f"reminders cancel {each.id}", "danger")
                for each in ordered
            )
            return Card("\n".join([tr("**Reminders**"), *lines]), tuple(buttons)[:MAX_BUTTONS])
        case ["cancel", reminder_id] if reminder_id in theirs:
            theirs[reminder_id].cancel(tx, jobs)
            return Card(tr("Cancelled."))
        case ["cancel", _]:
            return Card(tr("You have no reminder with that id. `reminders` lists them."))
        case _:
            return Card(tr("Use `reminders` to list them, or `reminders cancel ID`."))


def _reminder_line(reminder: Reminder, request: Request) -> str:
    owner, when = reminder.made_by.author, reminder.when()
    if owner.key != request.person.key:
        when = tr("for {name}; {when}", name=owner.name, when=when)
    return f"- `{reminder.id}` {as_text(reminder.task[:200])} ({as_text(when)})"
