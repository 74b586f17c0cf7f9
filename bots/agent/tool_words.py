"""Words a tool call for the room: while it runs, and once it has changed something."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from string import Formatter
from textwrap import shorten

from pydantic.alias_generators import to_snake

from bots.agent.context import TurnContext
from bots.chat.cleaning import clean
from bots.chat.markdown import as_text
from bots.i18n import tr
from bots.sessions.journal import StoredCall
from bots.tools.for_reply import ForReply
from memory.gatekeeper.declarations import Declaration
from memory.secrets import redact
from memory.words import stems

log = logging.getLogger(__name__)

MAX_ARGUMENT_CHARS = 60
# A platform turns an address into a link, and the model may have put private data in one.
ADDRESS = re.compile(r"://|www\.|\w\.\w+[/?]")


def name_in_words(name: str) -> str:
    """Turn `open_ticket` or `openTicket` into "open ticket"."""
    return " ".join(re.findall(r"[^\W_]+", to_snake(name))) or name


def progress_words(call: StoredCall, turn: TurnContext, credentials: Collection[str]) -> str:
    """Return the first of the tool's sentences whose arguments the room may read, as Markdown."""
    for sentence in turn.policy(call.tool).progress:
        with suppress(ValueError, LookupError, AttributeError):  # An operator's sentence may be malformed.
            names = [name for _, name, _, _ in Formatter().parse(sentence) if name]
            values = {name: _shown(call.arguments.get(name), turn, credentials) for name in names}
            if all(values.values()):
                return sentence and tr(sentence, **values)
    return name_in_words(call.tool).capitalize()


def _shown(argument: object, turn: TurnContext, credentials: Collection[str]) -> str:
    """Return an argument as the room may see it, or "" if it may not."""
    if not isinstance(argument, str | int) or ADDRESS.search(text := str(argument)[:1000]):
        return ""
    if redact(clean(text, credentials)) != text:
        return ""
    if _has_read_private_results(turn):
        wanted = stems(text)
        if not wanted or not wanted <= stems(" ".join(turn.people_wrote)):
            return ""
    return as_text(shorten(text, MAX_ARGUMENT_CHARS, placeholder="") or text[:MAX_ARGUMENT_CHARS])


def _has_read_private_results(turn: TurnContext) -> bool:
    """Whether the model could be repeating a result that nobody has checked against the room's readers."""
    marks = ((call.tool, ForReply.from_call(call)) for call in turn.claim.attempt.calls if call.result)
    return turn.place.kind != "dm" and any(
        not turn.tools.is_built_in(tool) or mark.personal or mark.from_tool for tool, mark in marks
    )


def confirmation(call: StoredCall, turn: TurnContext) -> str:
    """Return the sentence that confirms a call that has just run, or "" if it changed nothing."""
    if not call.result or call.result.failed:
        return ""
    metadata, text = turn.tools[call.tool].metadata or {}, call.result.text
    declared = turn.policy(call.tool).confirmation
    if declared is None and metadata.get("read_only"):
        return ""
    # Some tools report a failure in a result that looks like a success.
    judge = Declaration(is_failure=metadata.get("is_failure"), mcp_server=metadata.get("mcp_server"))
    if judge.is_failed_result(call.tool, text):
        return ""
    try:
        sentence = declared(text) if callable(declared) else declared
        if sentence is not None:
            return sentence and tr(sentence)
    except Exception:  # The change has been made, so it is confirmed in the usual words.
        log.exception("the confirmation of %s failed", call.tool)
    return tr("Ran `{tool}`.", tool=call.tool)
