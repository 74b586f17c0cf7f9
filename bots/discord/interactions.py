"""The slash command and buttons. Their answers are ephemeral: only the person who asked sees them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from discord import Locale

from bots.chat import Card, Intake, Person, Place, PlatformRefused, PlatformUnavailable
from bots.chat.commands import CommandHelp
from bots.discord.directory import DiscordDirectory, place_of
from bots.discord.invitations import NOT_SERVED_NOTICE, Invitations
from bots.discord.outgoing import EPHEMERAL, card_bodies, command_of
from bots.discord.people import People
from bots.discord.rest import Json, Rest
from bots.discord.sending import DiscordWriter
from bots.i18n import current_language, speaking, tr, translatable
from bots.i18n.languages import find_language

log = logging.getLogger(__name__)

SLASH_COMMAND, BUTTON = 2, 3
DEFERRED_RESPONSE = 5
MAX_SUBCOMMANDS = 25
DESCRIPTION = translatable("See and manage what I remember")  # It also identifies our command after a rename.
MAX_DESCRIPTION_CHARS = 100
FAILED_REPLY = translatable(
    "That did not work. Please try again; if it keeps failing, the bot's log has the cause."
)


def command_definition(name: str, commands: Sequence[CommandHelp]) -> Json:
    if len(commands) > MAX_SUBCOMMANDS:
        commands = sorted(commands, key=lambda command: command.name != "help")  # Help lists the others.
        left_out = ", ".join(command.name for command in commands[MAX_SUBCOMMANDS:])
        log.warning("Discord lists %d subcommands, so these must be typed: %s", MAX_SUBCOMMANDS, left_out)
    subcommands = []
    for command in commands[:MAX_SUBCOMMANDS]:
        subcommand: Json = {"type": 1, "name": command.name, **_described(command.description)}
        if command.argument:
            option = "-".join(re.findall(r"[a-z0-9_]+", command.argument.lower()))[:32]
            subcommand["options"] = [{"type": 3, "name": option, "description": command.argument[:100]}]
        subcommands.append(subcommand)
    return {"type": 1, "name": name, **_described(DESCRIPTION), "options": subcommands}


def _described(sentence: str) -> Json:
    """Describe a command in English, and in the bot's language for those whose app speaks it.

    The other languages are left out, since every start would have to load their catalogues.
    """
    english, own = sentence[:MAX_DESCRIPTION_CHARS], tr(sentence)[:MAX_DESCRIPTION_CHARS]
    if own == english:
        return {"description": english}
    locales = [each.value for each in Locale if find_language(each.value) == current_language()]
    return {"description": english, "description_localizations": dict.fromkeys(locales, own)}


def _comparable_fields(command: Json) -> object:
    """Reduce a command to the fields that we set, so that it can be compared with Discord's copy."""
    options = [_comparable_fields(option) for option in command.get("options", ())]
    descriptions = command["description"], command.get("description_localizations") or {}
    return command["type"], command["name"], descriptions, bool(command.get("required")), options


@dataclass
class DiscordInteractions:
    rest: Rest
    directory: DiscordDirectory
    people: People
    writer: DiscordWriter
    invitations: Invitations
    name: str
    commands: Sequence[CommandHelp] = ()

    async def register(self) -> None:
        """Register the slash command if it has changed. Discord limits how many are created a day."""
        if not self.commands:
            return
        path, application = "/applications/{application}/commands", self.rest.application.id
        wanted = command_definition(self.name, self.commands)
        query = {"with_localizations": "true"}
        present = await self.rest.call(f"GET {path}", query=query, application=application)
        same_name = [each for each in present if (each["type"], each["name"]) == (wanted["type"], self.name)]
        ours = [each for each in present if each["description"] == DESCRIPTION or each in same_name]
        if list(map(_comparable_fields, ours)) != [_comparable_fields(wanted)]:
            # The request replaces the whole list, so another program's commands are sent along.
            others = [each for each in present if each not in ours]
            await self.rest.call(f"PUT {path}", [*others, wanted], application=application)

    async def answer(self, intake: Intake, event: Json) -> None:
        if event["type"] not in (SLASH_COMMAND, BUTTON):
            return
        # Discord accepts only one response, so if two processes got this event, only one gets past here.
        await self.rest.call(
            "POST /interactions/{webhook_id}/{webhook_token}/callback",
            {"type": DEFERRED_RESPONSE, "data": {"flags": EPHEMERAL}},
            webhook_id=event["id"],
            webhook_token=event["token"],
        )
        with speaking(find_language(event.get("locale", "")) or current_language()):
            try:
                card = await self._run(intake, event)
            except Exception as error:
                log.error("A Discord command failed: %s", type(error).__name__)
                card = Card(tr(FAILED_REPLY))
        bodies = card_bodies(card)
        webhook = {"webhook_id": event["application_id"], "webhook_token": event["token"]}
        for body in bodies:
            file = card.file if body is bodies[-1] else None
            request = "PATCH /webhooks/{webhook_id}/{webhook_token}/messages/@original"
            if body is not bodies[0]:
                request = "POST /webhooks/{webhook_id}/{webhook_token}"
                body["flags"] |= EPHEMERAL
            await self.rest.call(request, body, None, file, **webhook)

    async def _run(self, intake: Intake, event: Json) -> Card:
        if not await self.invitations.is_served(event.get("guild_id", "")):
            return Card(tr(NOT_SERVED_NOTICE))
        if member := event.get("member"):
            person = await self.people.of_member(member, event["guild_id"])
        else:
            person = await self.people.person(event["user"], "")
        person = replace(person, locale=event.get("locale", ""))
        if event["type"] == BUTTON:
            text = command_of(event["data"]["custom_id"])
        else:
            (chosen,) = event["data"]["options"]
            text = " ".join([chosen["name"], *(option["value"] for option in chosen.get("options", ()))])
        place = await self._place(event)
        card = await intake.command(place, person, text)
        if not card.file:
            return card
        with speaking(intake.language(place, person)):
            return await self._send_file_by_dm(person, card)

    async def _send_file_by_dm(self, person: Person, card: Card) -> Card:
        try:
            await self.writer.send_dm(
                person, Card(tr("Here is the file that you asked for."), file=card.file)
            )
        except (PlatformRefused, PlatformUnavailable):
            note = tr("I could not send you a DM, so the file is attached here.")
            return replace(card, text=f"{card.text}\n\n{note}")
        return replace(card, file=None)

    async def _place(self, event: Json) -> Place:
        place = place_of(event["channel"] | {"guild_id": event.get("guild_id", "")})
        pressed = event.get("message", {})
        question = pressed.get("message_reference", {}).get("message_id")
        if question and place.workspace and not place.thread and not pressed["flags"] & EPHEMERAL:
            # If Discord refused the thread, the answer is in the channel but belongs to the thread's session.
            channel = await self.directory.channel(place.workspace, place.channel)
            return await self.directory.place_of_message(channel, question)
        return place
