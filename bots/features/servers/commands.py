"""Asks the bot's owner about a new server, and runs the command that accepts or refuses one."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from bots import logs
from bots.chat import Button, Card, Person, Place, PlatformRefused
from bots.chat.markdown import as_text
from bots.features.servers.decisions import AcceptedServers
from bots.features.servers.records import ServerRecord, State
from bots.i18n import speaking, tr, tr_plural, translatable
from bots.jobs.scheduler import Lease
from bots.turns.commands import Request
from bots.turns.feature import Core

log = logging.getLogger(__name__)

MAX_LISTED = 100
MAX_BUTTONS = 25
STATE_BY_CHOICE: dict[str, State] = {"accept": "accepted", "refuse": "refused"}
STATE_LABELS: dict[State, str] = {  # The list shows the servers in this order.
    "waiting": translatable("waits for you"),
    # Translators: These are states of a Discord server. In a "served" one, the bot answers.
    "accepted": translatable("served"),
    "vouched": translatable("served, since a rule names it or an operator manages it"),
    "refused": translatable("refused"),
}
OWNER_QUESTION = translatable(
    "Someone has added me to the server **{name}** (`{id}`). I do nothing there unless you accept it. "
    "If you do, its members can use me at your cost, as those of your own servers can."
)


@dataclass
class ServerCommands:
    core: Core
    decisions: Mapping[str, AcceptedServers]  # The keys are platform names.

    async def ask_owner(self, lease: Lease) -> None:
        platform, id = lease.job.queue, lease.job.subject
        server = await self.core.store.atransact(lambda tx: tx.get(self.decisions[platform].bucket, id))
        if not server or server.state != "waiting":
            return
        log.warning("Server %s is not accepted. To serve it, send me: memory servers accept %s", id, id)
        with speaking(self.core.settings.bot_language):
            accept = Button(tr("Accept"), f"servers accept {id}", "primary")
            refuse = Button(tr("Refuse"), f"servers refuse {id}")
            card = Card(tr(OWNER_QUESTION, name=_safe_name(server), id=id), (accept, refuse))
        chat = self.core.platforms[platform]
        owner = Person(chat.owner, f"{platform}:{chat.owner}", "")
        try:
            await chat.writer.whisper(Place(platform, "", "", "", kind="dm"), owner, card)
        except PlatformRefused as refusal:
            log.warning("could not ask the application's owner about server %s: %s", id, refusal)

    async def servers(self, request: Request) -> Card:
        decisions = self.decisions[request.place.platform]
        match request.argument.lower().replace("`", "").split():
            case []:
                return _servers_card(await self.core.store.atransact(lambda tx: tx.read(decisions.bucket)))
            case [verb, id] if verb in STATE_BY_CHOICE:
                if not (server := await decisions.decide(id, STATE_BY_CHOICE[verb])):
                    return Card(
                        tr(
                            "I know no server with that id. `{prefix} servers` lists them.",
                            prefix=self.core.prefix,
                        )
                    )
                logs.audit(request.person.key, request.place.session, f"server:{id}", server.state)
                name = _safe_name(server)
                if server.is_served:
                    return Card(tr("Accepted. I now serve **{name}**.", name=name))
                return Card(tr("Refused. I do nothing in **{name}**, and will not ask again.", name=name))
            case _:
                return Card(tr("Use `servers` to list them, `servers accept ID` or `servers refuse ID`."))


def _servers_card(servers: Mapping[str, ServerRecord]) -> Card:
    if not servers:
        return Card(
            tr("No Discord server is listed here. Run this on Discord, once I have been added to one.")
        )
    ordered = sorted(servers.items(), key=lambda item: list(STATE_LABELS).index(item[1].state))
    lines = [
        f"- `{id}` {_safe_name(server)}: {tr(STATE_LABELS[server.state])}"
        for id, server in ordered[:MAX_LISTED]
    ]
    if ordered[MAX_LISTED:]:
        lines.append("- " + tr_plural("and {count} more", "and {count} more", len(ordered) - MAX_LISTED))
    waiting = [id for id, server in ordered if server.state == "waiting"]
    return Card(
        "\n".join(
            [tr("**Servers**"), *lines, "", tr("`servers accept ID` and `servers refuse ID` change one.")]
        ),
        tuple(Button(tr("Accept {id}", id=id), f"servers accept {id}") for id in waiting[:MAX_BUTTONS]),
    )


def _safe_name(server: ServerRecord) -> str:
    """A stranger chose the server's name, so it must not become a link."""
    return as_text(server.name).replace("://", ":\u200b//")
