"""The `configure_channel` tool. It changes nothing itself: code adds a card to the reply."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain.tools import BaseTool, ToolRuntime, tool
from pydantic import Field

from bots.agent.context import TurnContext, check_still_running
from bots.agent.middleware.base import CallModel, Middleware, Request, Response, turn_of
from bots.chat import Button, Card
from bots.features.channel_settings.arguments import ArgumentCheck, Arguments, has_outside_text
from bots.features.channel_settings.cards import proposal_card, whom_to_ask
from bots.features.channel_settings.changes import KEYS, Changes, Proposal, values_of
from bots.features.channel_settings.names import Choices, Unclear, names_of
from bots.i18n import current_language, tr, translatable
from bots.i18n.languages import ENGLISH
from bots.sessions.journal import Attempt
from bots.tools.context import ToolContext
from bots.tools.for_reply import ForReply
from bots.turns.feature import Core
from memory.history import recent_turns, save_turn
from memory.store import Transaction

NAME = "configure_channel"
DESCRIPTION = (
    "Change how you work in this channel; never `remember` that. Pass only what changes. "
    'Lists take names and replace the old ones; ["all"] resets sources or skills.'
)
SHOWN_RESULT = "Nothing has changed yet. A card under your answer lets an admin apply it. Say so in one line."
NO_CHANGE_RESULT = "Nothing will change, and a line under your answer says why. Do not keep it as a fact."
NOT_ADMIN_RESULT = (
    "Nothing has changed, because the speaker is not an admin. A line under your answer says whom to ask. "
    "Do not keep it as a fact, and do not promise to follow it."
)
NO_SOURCES_NOTE = translatable(
    "So far I can search only the answers that staff save. Whoever runs me can add documents with `BOT_DOCS`."
)
MAX_TEXT_BESIDE_CARD = 1500  # A longer answer could be sent as a file, and take the card's text with it.
ABOUT_SETTINGS = re.compile(r"channel|mention|setting|hand.?over|help.?desk|alert|from now on", re.IGNORECASE)


class SettingsCard(ForReply):
    settings_text: str = ""
    settings_buttons: list[Button] = Field(default_factory=list)
    settings_version: int = 0
    settings_alone: bool = False  # The model's own text is left out, so that it cannot pass for the card.


@dataclass
class ConfigureChannel:
    core: Core
    changes: Changes
    choices: Choices

    def tool(self) -> BaseTool:
        @tool(NAME, args_schema=Arguments, description=DESCRIPTION, response_format="content_and_artifact")
        async def configure(runtime: ToolRuntime[ToolContext], **arguments: Any) -> tuple[str, object]:
            turn = cast(TurnContext, runtime.context)
            # LangChain fills in defaults, so the journal says which arguments the model really gave.
            passed = turn.claim.attempt.steps[-1].call(runtime.tool_call_id).arguments
            if unknown := passed.keys() - KEYS:
                return f"Nothing has changed: only twiceshy.toml can set {', '.join(sorted(unknown))}.", {}
            try:
                return await self._run(
                    turn, {key: arguments[key] for key in passed if passed[key] is not None}
                )
            except Unclear as problem:
                return f"Nothing has changed. {problem}", {}

        configure.metadata = {
            "safe_to_repeat": True,
            "offered": lambda context: context.place.kind != "dm" and not context.is_automatic,
            "progress": translatable("Preparing a change of settings"),
            "confirmation": "",
        }
        return configure

    async def _run(self, turn: TurnContext, given: dict[str, Any]) -> tuple[str, object]:
        core, place = self.core, turn.place
        if not core.rules.is_admin(turn.person, place):
            text = await whom_to_ask(core, turn.platform, place, turn.person)
            return NOT_ADMIN_RESULT, SettingsCard(settings_text=text).artifact()
        stored = await core.store.atransact(lambda tx: core.rules.from_chat.load(tx, place))
        if not given:
            return await self._current_settings(turn, stored.bot_names), {}
        check = ArgumentCheck(turn, self.choices, core.credentials, stored.bot_names)
        wanted, id = await check.values(given), turn.claim.attempt.id

        def propose(tx: Transaction) -> Proposal:
            check_still_running(tx, turn)
            return self.changes.propose(tx, id, place, turn.person, wanted, check.bot_names, is_public=True)

        proposal, notes = await core.store.atransact(propose), []
        if proposal.after.get("search_first") and not await self.choices.sources(
            turn.platform, place, turn.person
        ):
            notes.append(tr(NO_SOURCES_NOTE))
        if is_steerable := has_outside_text(turn):
            notes.append(tr("I read outside text in this turn, so check that this is what you asked for."))
        card = await proposal_card(turn.platform, id, proposal, notes)
        shown = SettingsCard(
            settings_text=card.text,
            settings_buttons=list(card.buttons),
            settings_version=proposal.version,
            settings_alone=is_steerable and bool(card.buttons),
        )
        return SHOWN_RESULT if card.buttons else NO_CHANGE_RESULT, shown.artifact()

    async def _current_settings(self, turn: TurnContext, bot_names: dict[str, str]) -> str:
        values = values_of(turn.channel)
        names = bot_names | await names_of(turn.platform, turn.place, values["hand_over_to"])
        for key in ("hand_over_to", "bots"):
            values[key] = [names.get(id, id) for id in values[key]]
        del values["sources"]  # The file may name a source that this room may not know of.
        return f"The settings now: {json.dumps(values, ensure_ascii=False)}"


class ListWhenNeeded(Middleware):
    """Keeps the tool out of most prompts, since it can only tell someone who is no admin whom to ask.

    It is listed for them once their words, the guide or a call of `remember` may point the model to it.
    """

    def __init__(self, core: Core) -> None:
        self._rules = core.rules

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        was_pointed_to = any(
            call.tool in (NAME, "read_guide", "remember") for call in turn.claim.attempt.calls
        )
        if (
            was_pointed_to
            or self._rules.is_admin(turn.person, turn.place)
            or current_language() != ENGLISH  # The pattern knows only English words.
            or ABOUT_SETTINGS.search(turn.question)
        ):
            turn.tools.unlisted.discard(NAME)
        else:
            turn.tools.unlisted.add(NAME)
        return await handler(request)


def with_card(attempt: Attempt, card: Card) -> Card:
    shown = [SettingsCard.from_call(call) for call in attempt.calls if call.tool == NAME]
    # Each call adds to the turn's one proposal, so the newest card covers them all.
    last = max(
        (each for each in shown if each.settings_text), key=lambda each: each.settings_version, default=None
    )
    if not (attempt.outcome and last):
        return card
    is_too_long = bool(last.settings_buttons) and len(card.text) > MAX_TEXT_BESIDE_CARD
    # An answer that leaves a code block open would swallow the card.
    leaves_code_open = card.text.count("```") % 2 == 1
    is_alone = last.settings_alone or is_too_long or leaves_code_open
    text = last.settings_text if is_alone else f"{card.text}\n\n{last.settings_text}".strip()
    return replace(card, text=text, buttons=tuple(last.settings_buttons) or card.buttons)


def keep_out_of_facts(tx: Transaction, attempt: Attempt) -> None:
    """Mark the turn as read for facts, or a refused or cancelled rule could come back as one."""
    if not (attempt.outcome and attempt.outcome.keep):
        return
    session = attempt.to.place.session
    if turns := recent_turns(tx, session):
        save_turn(tx, session, max(turns), replace(turns[max(turns)], mined=True))
