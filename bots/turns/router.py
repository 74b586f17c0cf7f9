"""Finds the command that typed words or a button refer to, and checks who may run it."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from difflib import get_close_matches

from bots.chat import Card, Message, Person, Place, Platform, PlatformRefused, PlatformUnavailable
from bots.chat.commands import bare_words, typed_command
from bots.i18n import tr, translatable, translated
from bots.rules import NOT_ALLOWED_REPLY, Rules
from bots.turns.commands import Command, Request
from bots.turns.help import list_commands, things_to_ask
from memory.store import StoreUnavailable

log = logging.getLogger(__name__)

NEAR_MISS = 0.75  # Two swapped letters in a word of four are this similar to it.


class Router:
    def __init__(
        self, rules: Rules, prefix: str, commands: Iterable[Command], tools: Collection[str] = ()
    ) -> None:
        """`tools` names the model's built-in tools, which decide the examples that the help gives."""
        self._rules, self._tools = rules, tools
        self.prefix = prefix
        everything = [
            *commands,
            Command("help", self._help, translatable("List these commands"), who="anyone"),
        ]
        self._commands = {command.name: command for command in everything}
        self.listed = [command.help for command in everything if command.description]

    def command_in(self, message: Message, *, to_bot: bool) -> str | None:
        return typed_command(message.text, self.prefix[1:], self.listed, to_bot=to_bot)

    async def run(
        self, platform: Platform, place: Place, person: Person, text: str, missed_at: float | None = None
    ) -> Card:
        name, argument = [*(text.split(maxsplit=1) or ["help"]), ""][:2]
        name = bare_words(name)
        command = self._commands.get(name)
        if command is None:
            return self._no_such_command(name, person, place)
        if refusal := self._refusal(command, person, place):
            return Card(refusal)
        is_admin, is_operator = self._rules.is_admin(person, place), self._rules.is_operator(person)
        request = Request(platform, place, person, argument.strip(), is_admin, missed_at, is_operator)
        try:
            return await command.run(request)
        except StoreUnavailable as error:
            log.error("%s failed: %s", name, error)
            return Card(
                tr("I cannot reach my storage right now, so that is not done. Please try again in a moment.")
            )
        except (PlatformRefused, PlatformUnavailable) as error:
            return Card(tr("That did not work: {error}", error=translated(error)))
        except Exception:
            log.exception("%s failed", name)
            return Card(tr("That failed because of a fault of mine. An admin can find the cause in my log."))

    async def home(
        self, dm: Place, person: Person, pressed: str, run: Callable[[str], Awaitable[Card]]
    ) -> list[Card]:
        """Run a pressed button's command, if any, and then each command that is a part of the Home tab."""
        parts = {each.name: each.name for each in self._open_to(person, dm) if each.on_home}
        name = pressed.partition(" ")[0]
        cards = []
        if name in parts and self._commands[name].argument == "page":
            parts[name] = pressed  # That page takes the place of the first.
        elif pressed:
            cards.append(await run(pressed))
        cards.append(Card(self._things_to_ask(person, dm)))
        return cards + [await run(text) for text in parts.values()]

    def _refusal(self, command: Command, person: Person, place: Place) -> str:
        """Say why the person may not run the command, or return "" if they may."""
        name = command.name
        if command.who != "anyone" and not self._rules.admits(person, place):
            return tr(NOT_ALLOWED_REPLY)
        if command.who == "operators" and not self._rules.is_operator(person):
            return tr("Only the bot's operator, and those in `BOT_ADMINS`, can use `{name}`.", name=name)
        if command.who == "admins" and not self._rules.is_admin(person, place):
            if not place.workspace:  # A Discord DM is in no server, so nobody is a server's admin there.
                return tr("A server's admin can use `{name}` in that server, but not in a DM.", name=name)
            return tr("Only an admin can use `{name}`. The operator names admins in `BOT_ADMINS`.", name=name)
        return ""

    def _open_to(self, person: Person, place: Place) -> list[Command]:
        listed = (each for each in self._commands.values() if each.description)
        return [each for each in listed if not self._refusal(each, person, place)]

    def _no_such_command(self, name: str, person: Person, place: Place) -> Card:
        names = [each.name for each in self._open_to(person, place)]
        if meant := get_close_matches(name[:40], names, n=1, cutoff=NEAR_MISS):
            return Card(
                tr(
                    "No such command. Did you mean `{prefix} {name}`? See `{prefix} help`.",
                    prefix=self.prefix,
                    name=meant[0],
                )
            )
        return Card(tr("No such command. See `{prefix} help`.", prefix=self.prefix))

    def _things_to_ask(self, person: Person, place: Place) -> str:
        if not self._rules.admits(person, place):
            return tr(NOT_ALLOWED_REPLY)
        tools = [name for name in self._tools if self._rules.may_call(name, person, place)]
        return things_to_ask(tools, place, is_admin=self._rules.is_admin(person, place))

    async def _help(self, request: Request) -> Card:
        person, place = request.person, request.place
        commands = list_commands(self.prefix, self._open_to(person, place), place)
        return Card(f"{self._things_to_ask(person, place)}\n\n{commands}")
