"""Builds the parts. This is the only file that knows them all; bots/process.py runs them."""

from typing import cast

from aiohttp import web
from langchain_core.tools import BaseTool

from bots.agent.agent import Agent
from bots.agent.budget import Budget
from bots.agent.context import TurnContext
from bots.chat import Message, Platform
from bots.features.channels.read_channel import read_channel_tool
from bots.features.conversation.current_time import current_time
from bots.features.conversation.summary import Summariser
from bots.features.facts.first_fact import FirstFactNotice
from bots.features.facts.forget import forget_tool
from bots.features.facts.remember import remember_tool
from bots.features.files.attach_file import attach_file
from bots.features.files.read_file import read_file_tool
from bots.features.mcp.servers import McpServers
from bots.features.python.run_python import Sandbox
from bots.features.reminders.firing import ReminderFiring
from bots.features.reminders.tools import schedule_tools
from bots.features.web.fetch_url import fetch_url_tool
from bots.jobs.queue import UPKEEP, JobQueue
from bots.jobs.scheduler import Handler, Scheduler
from bots.memories import open_memories
from bots.models.models import Models
from bots.rules import Rules, nearest
from bots.sessions.expiry import Expiry
from bots.sessions.forgetting import without_erased
from bots.sessions.gaps import Gaps
from bots.settings import Settings, SetupError
from bots.tools.context import ToolContext
from bots.tools.operator import load_tools
from bots.tools.toolbox import Toolbox
from bots.turns.admission import Admission
from bots.turns.catch_up import CatchUp
from bots.turns.context_builder import ContextBuilder
from bots.turns.housekeeping import Housekeeping
from bots.turns.intake import Intake
from bots.turns.lifecycle import TurnLifecycle
from bots.turns.router import Commands
from bots.turns.runner import Runner
from bots.turns.upkeep import Upkeep
from memory.facts.extraction import Extractor
from memory.store import Transaction


def chat_platforms(settings: Settings, routes: web.Application | None) -> list[Platform]:
    """Each SDK is imported only if its token is set."""
    platforms: list[Platform] = []
    if settings.slack_bot_token:
        from bots.slack.platform import SlackPlatform

        platforms.append(SlackPlatform(settings, routes))
    if settings.discord_token:
        from bots.discord.platform import DiscordPlatform

        platforms.append(DiscordPlatform(settings))
    return platforms


class App:
    def __init__(self, settings: Settings, platforms: list[Platform]) -> None:
        self.settings = settings
        self.platforms = {platform.name: platform for platform in platforms}
        self.rules = rules = Rules(settings)
        self.credentials = credentials = settings.credentials()
        self.mcp = None
        if settings.bot_mcp_config:
            self.mcp = McpServers(settings.bot_mcp_config, forbidden=settings.credentials())
            credentials += self.mcp.credentials()
        self.memories = memories = open_memories(settings, credentials)
        self.store = store = memories.store
        self.jobs = jobs = JobQueue()
        self.gaps = Gaps(store, jobs, settings.bot_catch_up_seconds)
        self.models = Models(settings)
        self.sandbox = Sandbox()

        own_tools = self._tools()
        if self.mcp:
            self.mcp.reserved.update(own_tools)
        self.toolbox = Toolbox(
            lambda: [*own_tools.values(), *(self.mcp.tools() if self.mcp else ())],
            rules,
        )
        self.check_tool_names()

        commands = Commands(settings, rules, memories, jobs)
        admission = Admission(settings, rules, jobs)
        self.intake = Intake(
            store, jobs, self.gaps, admission, commands, memories.facts, self.platforms, credentials
        )
        self.housekeeping = Housekeeping(store, jobs, Expiry(settings), memories.facts)
        # A platform's queue is added once its credentials have been accepted.
        self.scheduler = Scheduler(store, jobs, [UPKEEP], self._handlers(commands))

    def check_tool_names(self) -> None:
        """A mistyped one would leave a tool unguarded. An MCP server's are known once it has answered."""
        settings = self.settings
        known = {"remember", "forget", *self.toolbox.names()}
        named = {*settings.bot_disabled_tools, *settings.bot_approve_tools, *settings.bot_gate_exempt}
        for name in sorted((named | self.rules.named_tools()) - known):
            if not (self.mcp and self.mcp.may_yet_have(name)):
                raise SetupError(
                    f'There is no tool "{name}"; did you mean "{nearest(name, known)}"? '
                    "Fix the settings or twiceshy.toml."
                )

    def _handlers(self, commands: Commands) -> dict[str, Handler]:
        settings, store, jobs, facts = self.settings, self.store, self.jobs, self.memories.facts
        budget = Budget(settings)
        catch_up = CatchUp(store, self.gaps, self.intake, self.platforms, settings.bot_slash_command)
        runner = Runner(
            store,
            TurnLifecycle(settings, jobs),
            catch_up,
            ContextBuilder(settings, self.rules, facts, self.credentials),
            Agent(settings, self.rules, self.models, self.toolbox, self.memories.gate, self.credentials),
            self.platforms,
            settings.bot_keep_tool_details,
        )
        extractor = Extractor(facts, self.models.complete) if settings.bot_long_term_memory else None
        upkeep = Upkeep(store, jobs, budget, Summariser(self.models, budget), extractor)
        first_fact = FirstFactNotice(facts, jobs, self.platforms, commands.prefix)
        facts.on_first_fact = first_fact.owe
        return {
            "turn": runner.take_turn,
            "catch-up": catch_up.read_gap,
            "reminder": ReminderFiring(store, jobs, self.rules, self.platforms, settings.bot_rate_limit).fire,
            "first-fact": first_fact.send,
            "summary": upkeep.summarise_dropped,
            "extraction": upkeep.extract_facts,
            "housekeeping": self.housekeeping.run,
            "scrub": commands.personal.scrub,
        }

    def _tools(self) -> dict[str, BaseTool]:
        settings, store, facts = self.settings, self.store, self.memories.facts

        def guard(tx: Transaction, turn: ToolContext) -> None:
            cast(TurnContext, turn).claim.verify(tx)

        async def not_erased(messages: list[Message]) -> list[Message]:
            return await store.atransact(lambda tx: without_erased(tx, messages))

        built_in = [
            self.sandbox.tool,
            current_time,
            fetch_url_tool(settings.bot_fetch_allow),
            read_channel_tool(not_erased),
            read_file_tool(store),
            attach_file,
            *schedule_tools(store, self.jobs, guard),
            *([remember_tool(facts, guard), forget_tool(facts)] if settings.bot_long_term_memory else []),
        ]
        # The operator's tool replaces a built-in one of the same name.
        return {tool.name: tool for tool in (*built_in, *load_tools(settings.bot_tools))}
