"""Asks one question through the bot's own context builder and agent, and notes what they saw."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from bots import clock
from bots.admin.evaluation.askers import Asker
from bots.admin.evaluation.isolation import NOT_RUN_RESULT, OnlyReadingTools
from bots.agent.agent import Agent
from bots.agent.context import TurnContext
from bots.agent.progress import Progress
from bots.app import App
from bots.chat import Message, PlatformRefused, PlatformUnavailable
from bots.chat.citations import Citation
from bots.features.mcp.accounts.middleware import AccountsMiddleware
from bots.features.search.answers import TurnSearches
from bots.features.search.status import SearchStatus
from bots.i18n import speaking
from bots.models.failures import ModelFailure
from bots.models.prompt import Prompt, given_prompts
from bots.sessions import inbox
from bots.sessions.inbox import Entry
from bots.sessions.journal import Attempt, Claim, Parked
from bots.sessions.session import new_session
from bots.turns import outcomes
from bots.turns.citations import turn_citations
from bots.turns.context_builder import ContextBuilder
from bots.turns.feature import Feature
from bots.turns.lifecycle import StartedTurn
from memory.history import Summary
from memory.store import Transaction


@dataclass
class Observed:
    """What came of one question. With `--search-only`, the hits stand for the answer and its citations."""

    prompts: str = ""  # This is the text of every request to a model.
    reply: str = ""  # This is all that would have been posted, with its sources, notes and files.
    answer: str = ""  # This is the reply's text without its citations.
    found: list[Citation] = field(default_factory=list)
    cited: list[Citation] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)  # The model called these tools, which may write.
    problem: str = ""  # This says why the turn did not end with an answer.
    is_admitted: bool = True
    is_search_incomplete: bool = False


class Asking:
    def __init__(self, app: App, *, search_only: bool) -> None:
        self._app, self._search_only = app, search_only
        first = [Feature(prepare=_search_first)] if search_only else []
        self._builder = ContextBuilder(app, [*first, *app.features])
        self._finishers = [each.finish for each in app.features if each.finish]
        layers = [layer for each in app.features for layer in each.middleware]
        layers = [each for each in layers if not isinstance(each, AccountsMiddleware)]
        # The last layer sees a call first, so nobody is asked to approve one that would not run.
        layers.append(OnlyReadingTools())
        self._agent = Agent(app.settings, app.models, app.toolbox, app.credentials, layers)

    async def ask(self, asker: Asker, question: str) -> Observed:
        app = self._app
        if not app.rules.admits(asker.person, asker.place):
            return Observed(is_admitted=False)
        begun = await app.store.atransact(lambda tx: self._begin(tx, asker, question))
        prompts: list[Prompt] = []
        given_prompts.set(prompts)
        with speaking(app.rules.language(asker.place, asker.person)):
            claim, platform = Claim(app.store, begun.attempt), app.platforms[asker.place.platform]
            try:
                turn = await self._builder.prepare(begun, claim, platform, Progress())
            except (PlatformRefused, PlatformUnavailable) as error:
                return Observed(problem=f"{platform.name.title()} failed: {error}")
            seen = _hits(turn) if self._search_only else await self._answer(turn)
        # With no model, these stand for the prompt that it would have got.
        instructions = app.settings.bot_system_prompt, turn.channel.prompt
        seen.prompts = "\n".join(dict.fromkeys([*instructions, turn.background, *_texts(prompts)]))
        seen.found = list((turn.state(TurnSearches).for_small_model or turn_citations(turn).known).values())
        seen.cited = seen.found if self._search_only else turn_citations(turn).used
        seen.is_search_incomplete = turn.state(SearchStatus).is_incomplete
        results = [(call.tool, call.result.text) for call in claim.attempt.calls if call.result]
        seen.not_run = list(dict.fromkeys(tool for tool, text in results if text == NOT_RUN_RESULT))
        return seen

    def _begin(self, tx: Transaction, asker: Asker, question: str) -> StartedTurn:
        """Each question opens a conversation of its own, which exists only in this process."""
        id = secrets.token_hex(8)
        place = replace(asker.place, session=f"{asker.place.session}:eval-{id}")
        is_mentioned = not self._app.rules.channel(place).answer_without_mention
        message = Message(id, place, asker.person, question, clock.now(), addressed=is_mentioned)
        message = self._app.intake.clean_message(message)
        session, entry = new_session(message), Entry(message, wants_answer=True)
        attempt = Attempt(id, [entry.key], replace(message, text=""), clock.now(), running=True)
        inbox.add(tx, session, entry)
        session.save(tx)
        attempt.save(tx)
        return StartedTurn(session, attempt, [entry], {}, Summary())

    async def _answer(self, turn: TurnContext) -> Observed:
        try:
            outcome = outcomes.answer_outcome(turn, await self._agent.answer(turn), keep_tool_details=False)
        except ModelFailure as failure:
            return Observed(problem=f"The model gave no answer: {failure}")
        except Parked:
            waiting = ", ".join(call.tool for call in turn.claim.attempt.calls if not call.result)
            return Observed(problem=f"It stopped to ask for approval of {waiting}.")
        for finish in self._finishers:
            await finish(turn, outcome)
        answer = outcome.answer if outcome.text else ""
        outcomes.add_notes_and_files(turn, outcome)
        files = [f"{each.name}\n{each.text}" for each in outcome.files]
        return Observed(reply="\n".join([outcome.text, *files]), answer=answer)


async def _search_first(turn: TurnContext) -> str:
    turn.channel = turn.channel.model_copy(update={"search_first": True})
    return ""


def _hits(turn: TurnContext) -> Observed:
    """Search marks each line of a hit's own text, which sets it apart from what the bot has added."""
    lines = [line for line in turn.background.splitlines() if line.startswith(("| ", "> "))]
    return Observed(answer="\n".join(lines))


def _texts(prompts: list[Prompt]) -> Iterator[str]:
    for prompt in prompts:
        for message in prompt.messages:
            yield message.text
            yield from _strings_in(getattr(message, "tool_calls", ()))
        yield from _strings_in(prompt.tools)


def _strings_in(value: object) -> Iterator[str]:
    """As JSON, a line break would join the letter n to the next word, and hide that word."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(each)
    else:
        yield str(value)
