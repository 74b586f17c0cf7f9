"""Lists the platforms and the features, and wires them to the core. bots/process.py runs the result."""

from functools import partial

from aiohttp.web import Application

from bots import discord, slack
from bots.chat import Platform
from bots.features import (
    alerts,
    approvals,
    audit,
    blocks,
    channel_settings,
    channels,
    citations,
    conversation,
    facts,
    feedback,
    files,
    introduction,
    mcp,
    people,
    privacy,
    python,
    reminders,
    removed_places,
    report,
    rules_file,
    saved_answers,
    search,
    servers,
    silence,
    skills,
    spend,
    tool_images,
    tool_search,
    usage,
    web,
)
from bots.features.blocks.screening import stop_if_blocked
from bots.features.channels.names import channel_name
from bots.features.facts.commands import FactCommands
from bots.features.feedback.collector import Collector
from bots.features.feedback.records import close_questions, ratings
from bots.features.files.library import FileLibrary
from bots.features.report.figures import FigureSources
from bots.features.search.status import found_nothing
from bots.features.spend.meter import Meter
from bots.features.spend.records import spending
from bots.jobs.queue import UPKEEP
from bots.jobs.scheduler import Scheduler
from bots.rules import Rules, did_you_mean, names_tool
from bots.sessions.core_records import core_records
from bots.sessions.gaps import Gaps
from bots.settings import Settings, SetupError
from bots.tools.operator import load_tools
from bots.turns import admin_notices
from bots.turns.catch_up import CatchUp
from bots.turns.feature import Core, Feature
from bots.turns.housekeeping import Housekeeping
from bots.turns.intake import EventIntake
from bots.turns.router import Router
from bots.turns.runner import Runner
from memory.store.guarded import GuardedStore

ADAPTERS = (slack.ADAPTER, discord.ADAPTER)
FIGURE_SOURCES = FigureSources(spending, ratings, channel_name)


def list_features(core: Core) -> list[Feature]:
    """Build the features, in order. One that needs a setting loads its code only if that is set."""
    mcp_servers = mcp.feature(core)  # It is built first, since the others must know its secrets.
    gate, known = blocks.open_gate(core), facts.open_facts(core)
    meter, collector = Meter(core), Collector(core, saved_answers.note_gap)
    saved = saved_answers.AnswerFinder(core)
    fact_commands = FactCommands(known, lambda: core.rules.pins, core.recheck, core.prefix, core.listeners)
    library = FileLibrary(core.store, core.rules, core.toolbox.withholds)
    source_names = partial(search.source_names, core)
    return [
        python.feature(core, library.data_files),
        conversation.feature(core, known, fact_commands.facts),
        facts.feature(core, known, fact_commands),
        privacy.feature(core),
        web.feature(core),
        channels.feature(core),
        files.feature(core, library),
        tool_images.feature(core),  # It follows `files`, which keeps only a long result's text.
        approvals.feature(core, partial(stop_if_blocked, gate)),
        blocks.feature(core, gate),
        reminders.feature(core),
        removed_places.feature(core),
        spend.feature(core, meter),  # It precedes `usage`, as a spent budget lasts past midnight.
        usage.feature(core),
        alerts.feature(core),
        people.feature(core, collector.handed_over),
        silence.feature(),  # It follows `people`, since a hand-over must be posted.
        citations.feature(),  # It precedes `feedback`, which asks whether the answer cited anything.
        feedback.feature(collector, found_nothing, people.handed_over),
        saved_answers.feature(core, saved, close_questions),
        channel_settings.feature(core, source_names, partial(skills.skill_names, core.settings)),
        introduction.feature(core, source_names),
        audit.feature(core),
        rules_file.feature(core),
        report.feature(core, FIGURE_SOURCES, meter.pending.flush, collector.is_public, gate),
        servers.feature(core),
        skills.feature(core),
        mcp_servers,
        tool_search.feature(core),
        # It is last, so that an index that is down delays no other part of an erase.
        search.feature(core, saved),
    ]


def chat_platforms(settings: Settings, routes: Application | None) -> list[Platform]:
    return [adapter.create(settings, routes) for adapter in ADAPTERS if adapter.is_on(settings)]


def add_features(core: Core) -> list[Feature]:
    """Register the features. That is enough to export and erase, without a model or the operator's tools."""
    features = list_features(core)
    for kind in core_records(core.store, core.jobs, core.records, core.expiry):
        core.records.add(kind)
    core.records.add(admin_notices.RECORDS)
    for feature in features:
        for declared in feature.records:
            core.records.add(declared)
        core.toolbox.add(feature.tools)
        core.listeners += filter(None, [feature.listener])
    return features


class App(Core):
    def __init__(
        self, settings: Settings, platforms: list[Platform], store: GuardedStore | None = None
    ) -> None:
        super().__init__(settings, platforms, store)
        self.features = features = add_features(self)
        self.toolbox.built_in.update(self.toolbox.fixed)
        self.toolbox.add(load_tools(settings.bot_tools))
        self.check_tool_names()
        commands = [each for feature in features for each in feature.commands]
        tools = self.toolbox.built_in if settings.model_gets_tools else ()
        self.router = Router(self.rules, self.prefix, commands, tools)
        self.commands = self.router.listed
        self._configure_platforms()
        self.rules.checks.append(self.check_tool_names)
        self.rules.on_reload.append(self._configure_platforms)
        self.gaps = Gaps(self.store, self.jobs, settings.bot_catch_up_seconds)
        self.intake = EventIntake(self, self.gaps, self.router, features)
        self.housekeeping = Housekeeping(self.store, self.jobs, self.expiry, self.records)
        catch_up = CatchUp(self.store, self.gaps, self.intake, self.platforms)
        runner = Runner(self, catch_up, features)
        handlers = {kind: handler for feature in features for kind, handler in feature.jobs.items()} | {
            "turn": runner.take_turn,
            "catch-up": catch_up.gap_reader.read_gap,
            "housekeeping": self.housekeeping.run,
            admin_notices.JOB_KIND: self.admins.send,
        }
        # A platform's queue is added once its credentials have been accepted.
        self.scheduler = Scheduler(self.store, self.jobs, [UPKEEP], handlers, {"turn": runner.open_turn})
        self.recheck.connect(self.intake, self.scheduler.queues)

    def _configure_platforms(self) -> None:
        for platform in self.platforms.values():
            platform.configure(self.router.listed, self.rules.named_ids())

    def check_tool_names(self, rules: Rules | None = None) -> None:
        """Refuse a mistyped tool name, which would leave a tool unguarded. MCP tools are known only later."""
        settings, known = self.settings, set(self.toolbox.names())
        named = {*settings.bot_disabled_tools, *settings.bot_approve_tools, *settings.bot_gate_exempt}
        for name in sorted((named | (rules or self.rules).named_tools()) - known - self.toolbox.reserved):
            if any(names_tool([name], each) for each in known):
                continue
            if not any(source.may_have_tool(name) for source in self.toolbox.sources):
                raise SetupError(
                    f'There is no tool "{name}"{did_you_mean(name, known)} Fix the settings or twiceshy.toml.'
                )
