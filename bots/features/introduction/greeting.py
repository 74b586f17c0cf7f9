"""Says, once in each channel that the bot is added to, what it does there."""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from bots import clock
from bots.chat import Message, Person, Place, PlaceChange, PlatformRefused, PlatformUnavailable
from bots.chat.markdown import as_text
from bots.chat.presets import preset_buttons
from bots.i18n import speaking, tr
from bots.rules.from_chat import channel_keys
from bots.sessions.records import RecordKind, Relocation, bookkeeping
from bots.turns.feature import Core, Listener
from memory.store import Bucket, StoreUnavailable, Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Greeting:
    place: Place
    is_said: bool = False


GREETINGS = Bucket("greetings", Greeting)  # Each workspace has its own bucket.


class Greeter(Listener):
    def __init__(self, core: Core) -> None:
        self._core, self._store = core, core.store

    def records(self) -> RecordKind:
        kind = bookkeeping(GREETINGS, holds="where it has introduced itself", lasts="as long as the channel")
        return replace(kind, relocate=self._relocate)

    async def place_changed(self, change: PlaceChange) -> None:
        # A Discord server may be accepted long after it added the bot, and that restores the whole server.
        if change.kind != "restored" or (change.channel and not change.is_invitation):
            return
        place = Place(change.platform, "", change.workspace, change.channel)
        with suppress(StoreUnavailable):  # A greeting is not worth failing the event for.
            try:
                await self._greet_all(await self._store.atransact(partial(_owed, place)))
            except (PlatformRefused, PlatformUnavailable) as error:
                log.info("could not introduce myself in %s: %s", place.audience, error)

    async def _greet_all(self, owed: list[Place]) -> None:
        if not owed:
            return
        platform = self._core.platforms[owed[0].platform]
        audiences = {each.audience for each in owed}
        # The list leaves out group DMs, and the channels of a server that is not accepted.
        for place in await platform.history.channels():
            is_served = self._core.rules.file.access.covers(place)
            if (
                place.audience in audiences
                and is_served
                and await self._store.atransact(partial(_claim, place))
            ):
                with speaking(self._core.rules.language(place)):
                    text, buttons = self._text(place), preset_buttons()
                to = Message("", place, Person("", "", ""), "", clock.now())
                await platform.writer.post(
                    to, platform.writer.render(text)[0], buttons, secrets.token_hex(8), None
                )

    def _text(self, place: Place) -> str:
        settings, channel, prefix = self._core.settings, self._core.rules.channel(place), self._core.prefix
        name = as_text(settings.bot_name)
        if channel.answer_without_mention:
            work = tr("Hello, I am {name}. I answer questions here, with no need to mention me.", name=name)
        elif channel.bots:
            work = tr(
                "Hello, I am {name}. I look into the alerts here, and answer when mentioned.", name=name
            )
        else:
            work = tr("Hello, I am {name}. Mention me to ask a question or to give me a task.", name=name)
        if settings.bot_search_channels:
            memory = tr(
                "I remember our conversations, and can search channels. `{prefix} sources` lists which, "
                "and `{prefix} help` shows the rest.",
                prefix=prefix,
            )
        else:
            memory = tr("I remember our conversations. `{prefix} help` shows what I can do.", prefix=prefix)
        return "\n".join([work, memory, tr("An admin can pick how I work here, or tell me in plain words.")])

    def _relocate(self, relocate: Relocation) -> None:
        def move(workspace: str, key: str, greeting: Greeting, place: Place | None, tx: Transaction) -> None:
            tx.delete(GREETINGS.of(workspace), key)
            if place:
                tx.put(GREETINGS.of(workspace), channel_keys(place)[0], replace(greeting, place=place))

        for workspace, key, greeting in list(GREETINGS.scan(self._store)):
            if (place := relocate(greeting.place)) != greeting.place:
                self._store.transact(partial(move, workspace, key, greeting, place))


def _owed(place: Place, tx: Transaction) -> list[Place]:
    """Note an invitation to a channel, and return the places that still wait for their greeting."""
    greetings = GREETINGS.of(place.workspace_key)
    if not place.channel:
        return [each.place for each in tx.read(greetings).values() if not each.is_said]
    if any((known := tx.get(greetings, key)) and known.is_said for key in channel_keys(place)):
        return []
    tx.put(greetings, channel_keys(place)[0], Greeting(place))
    return [place]


def _claim(place: Place, tx: Transaction) -> bool:
    """Mark the greeting as said before it is posted. After a crash, none is better than two."""
    greetings, key = GREETINGS.of(place.workspace_key), channel_keys(place)[0]
    greeting = tx.get(greetings, key)
    if not greeting or greeting.is_said:
        return False
    tx.put(greetings, key, replace(greeting, is_said=True))
    return True
