"""What code adds to the reply of a turn that a reminder started."""

import hashlib

from bots import clock
from bots.chat.markdown import as_text
from bots.i18n import tr
from bots.sessions import rate_limit
from bots.sessions.inbox import Entry
from bots.sessions.journal import Outcome
from memory.store import Transaction


def reminder_heading(entry: Entry, *, is_answered: bool = False) -> str:
    """Return a reminder's own words, which start the reply even if the turn fails, or else ""."""
    if not entry.task or (entry.is_digest and is_answered):
        return ""
    name = as_text(entry.message.author.name)
    if entry.is_digest:
        return "⏰ " + tr("A recurring task of {name} did not finish.", name=name) + "\n\n"
    return "⏰ " + tr("For {name}: {task}", name=name, task=as_text(entry.task)) + "\n\n"


def refused(tx: Transaction, entry: Entry, notice: str) -> Outcome:
    """The outcome of a turn that may not run. A recurring task gives each reason once a day."""
    owner = entry.message.author
    if entry.is_recurring:
        about = hashlib.sha256(repr((owner.key, entry.message.place.session, notice)).encode()).hexdigest()
        if not rate_limit.should_notify(tx, about, clock.DAY - clock.now() % clock.DAY):
            notice = ""
    if entry.is_digest and not notice:
        return Outcome("refused", "", keep=False)
    outcome = Outcome("refused", (reminder_heading(entry) + notice).strip(), keep=False)
    outcome.mentions = [owner.id] if entry.task and not entry.is_digest else []
    return outcome
