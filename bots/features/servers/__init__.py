"""The bot serves only the servers that its operator has accepted."""

from bots.features.servers.commands import STATE_BY_CHOICE, ServerCommands
from bots.features.servers.decisions import ASK_OWNER_JOB, AcceptedServers
from bots.features.servers.records import FIRST_START_DONE, SERVERS, WAITING_DAYS
from bots.i18n import translatable
from bots.sessions.records import bookkeeping
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    decisions = {name: AcceptedServers(core, name) for name in core.platforms}
    for name, platform in core.platforms.items():
        platform.serve_only(decisions[name])
    commands = ServerCommands(core, decisions)
    return Feature(
        records=[
            bookkeeping(
                SERVERS,
                FIRST_START_DONE,
                holds="which Discord servers are accepted, with their names",
                lasts=f"for good; one that waits, {WAITING_DAYS} days",
            )
        ],
        commands=[
            Command(
                "servers",
                commands.servers,
                translatable("Operators: the Discord servers that I serve; add: accept ID, or refuse ID"),
                "action",
                verbs=tuple(STATE_BY_CHOICE),
                who="operators",
            )
        ],
        jobs={ASK_OWNER_JOB: commands.ask_owner},
    )
