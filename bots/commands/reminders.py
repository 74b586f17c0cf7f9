"""Listing and cancelling one's reminders."""

from dataclasses import dataclass

from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.commands.request import Request
from bots.sessions.due import Due
from bots.sessions.reminders import REMINDERS
from memory.store import Store, Transaction


@dataclass
class ReminderCommands:
    store: Store
    due: Due

    async def reminders(self, request: Request) -> Card:
        return await self.store.atransact(lambda tx: self._run(tx, request))

    def _run(self, tx: Transaction, request: Request) -> Card:
        here = request.place.workspace  # servers never see each other; a Discord DM is in none
        theirs = {
            key: reminder
            for key, reminder in tx.read(REMINDERS.of(request.person.key)).items()
            if not here or reminder.made_by.place.workspace in ("", here)
        }
        match request.argument.lower().replace("`", "").split():
            case [] if not theirs:
                return Card(
                    'You have no reminders. Ask me for one: "remind me tomorrow at 9 to call the bank".'
                )
            case []:
                ordered = sorted(theirs.values(), key=lambda reminder: reminder.next_at)
                lines = [
                    f"- `{each.id}` {as_text(each.task[:200])} ({as_text(each.when())})" for each in ordered
                ]
                buttons = (
                    Button(f"Cancel {each.id}", f"reminders cancel {each.id}", "danger") for each in ordered
                )
                return Card("\n".join(["**Reminders**", *lines]), tuple(buttons))
            case ["cancel", reminder_id] if reminder_id in theirs:
                theirs[reminder_id].cancel(tx, self.due)
                return Card("Cancelled.")
            case ["cancel", _]:
                return Card("You have no reminder with that id. `reminders` lists them.")
            case _:
                return Card("Use `reminders` to list them, or `reminders cancel ID`.")
