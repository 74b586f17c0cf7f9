"""Finds the command that some words or a button name, and checks who may run it."""

import logging
from collections.abc import Awaitable, Callable

from bots.agent.budget import Budget
from bots.chat import Card, Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.commands import COMMANDS
from bots.features.blocks.commands import BlockCommands
from bots.features.conversation.commands import ConversationCommands
from bots.features.conversation.stop import ControlCommands
from bots.features.facts.commands import FactCommands
from bots.features.privacy.personal_data import PersonalData
from bots.features.reminders.commands import ReminderCommands
from bots.features.usage.commands import UsageCommands
from bots.jobs.queue import JobQueue
from bots.memories import Memories
from bots.rules import NOT_ALLOWED, Rules, nearest
from bots.sessions.expiry import Expiry
from bots.settings import Settings
from bots.turns.commands import Request
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

# A person's say over their own data does not depend on being allowed to use the bot.
OPEN_TO_ALL = {"help", "export", "erase", "off", "stop", "reminders"}
NEED_FACTS = {"pin", "share", "on"}


class Commands:
    def __init__(self, settings: Settings, rules: Rules, memories: Memories, jobs: JobQueue) -> None:
        self._rules = rules
        self._keeps_facts = settings.bot_long_term_memory
        self.prefix = f"/{settings.bot_slash_command}"
        self.personal = PersonalData(memories, jobs, self.prefix)
        store = memories.store
        facts = FactCommands(memories.facts, self.prefix)
        conversation = ConversationCommands(memories.facts, jobs, Budget(settings), Expiry(settings), facts)
        control = ControlCommands(store, jobs)
        blocks = BlockCommands(store, jobs, memories.gate)
        self._handlers: dict[str, Callable[[Request], Awaitable[Card]]] = {
            "show": conversation.show,
            "clear": conversation.clear,
            "reset": conversation.clear,
            "facts": facts.facts,
            "forget": facts.forget,
            "share": facts.share,
            "pin": facts.pin,
            "off": facts.off,
            "on": facts.on,
            "export": self.personal.export,
            "erase": self.personal.erase,
            "blocks": blocks.blocks,
            "reminders": ReminderCommands(store, jobs).reminders,
            "usage": UsageCommands(store, settings.bot_daily_tokens).usage,
            "stop": control.stop,
            "help": self._help,
            # Behind buttons:
            "approve": control.approve,
            "deny": control.deny,
            "retry": blocks.retry,
            "forget-from": conversation.forget_from,
        }

    async def run(
        self, platform: Platform, place: Place, person: Person, text: str, missed_at: float | None = None
    ) -> Card:
        name, argument = [*(text.split(maxsplit=1) or ["help"]), ""][:2]
        name = name.lower().rstrip(".!")
        if name not in self._handlers:
            meant = nearest(name[:40], (command.name for command in COMMANDS))
            return Card(f"No such command. Did you mean `{self.prefix} {meant}`? See `{self.prefix} help`.")
        if name not in OPEN_TO_ALL and not self._rules.admits(person, place):
            return Card(NOT_ALLOWED)
        if name in NEED_FACTS and not self._keeps_facts:
            return Card("The operator has turned long-term memory off, so I keep no facts.")
        request = Request(platform, place, person, argument.strip(), self._rules.is_admin(person), missed_at)
        try:
            return await self._handlers[name](request)
        except StoreUnavailable as error:
            log.error("%s failed: %s", name, error)
            return Card(
                "I cannot reach my storage right now, so that is not done. Please try again in a moment."
            )
        except (PlatformRefused, PlatformUnavailable) as error:
            return Card(f"That did not work: {error}")
        except Exception:
            log.exception("%s failed", name)
            return Card("That failed because of a fault of mine. An admin can find the cause in my log.")

    async def _help(self, request: Request) -> Card:
        lines = [
            f"- `{' '.join(filter(None, [self.prefix, each.name, each.hint]))}`: {each.description}"
            for each in COMMANDS
        ]
        if request.place.platform == "slack":
            lines.append(
                f"\nSlash commands do not work in threads. "
                f"There, type `!{self.prefix[1:]} clear`, or use a message's shortcuts."
            )
        return Card("\n".join(lines))
