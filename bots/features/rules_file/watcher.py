"""Polls the file, since the file system's events miss a network mount, or a link that is repointed."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from bots import logs
from bots.chat.markdown import as_code
from bots.i18n import translatable
from bots.rules.reading import DEFAULT_PATH, parse_rules, read_text
from bots.rules.tables import RulesFile, RulesTable
from bots.settings import SetupError
from bots.storage import note_rules
from bots.turns.feature import Core
from memory.store import StoreUnavailable, Transaction

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
REFUSED_NOTICE = translatable("I cannot use the changed rules file, so the last good rules stay.\n{problem}")
EMPTY_PROBLEM = "{path} has no rules. To run without any, restart the bot."
CUT_SHORT_PROBLEM = (
    "{path} looks half written: it is the start of the last good file, and the end is missing. "
    "If you meant to remove those lines, add a comment as its last line, such as: # end"
)
RESTRICTING_KEYS = (
    "users",
    "roles",
    "channels",
    "servers",
    "approvers",
    "needs_approval",
    "tools",
    "sources",
    "skills",
)


class RulesWatcher:
    def __init__(self, core: Core) -> None:
        self._core, self._rules = core, core.rules
        self._path = core.rules.path or DEFAULT_PATH
        # A reading is the file's text, and the reason why there is none.
        self._previous = self._handled = (core.rules.text, "")
        self._topics: set[str] = set()  # The admins have been told of these problems.

    async def watch(self) -> None:
        if self._path.exists() and not self._path.is_file():
            return  # A pipe can be read only once.
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(StoreUnavailable):  # The next poll tries again.
                await self.poll()

    async def poll(self) -> None:
        """Act on a change once two polls agree on it, so that an editor has time to finish writing."""
        reading = await asyncio.to_thread(self._read)
        is_settled, self._previous = reading == self._previous, reading
        if not is_settled or reading == self._handled:
            return
        text, problem = reading
        problem = problem or self._try_reload(text)
        self._rules.is_file_refused = bool(problem)
        if problem:
            await self._core.store.atransact(lambda tx: self._tell_admins(tx, problem))
        else:
            await self._core.store.atransact(self._resolve)
            if not self._rules.is_empty:
                await self._core.store.offload(lambda: note_rules(self._core.store, has_rules=True))
        self._handled = reading

    def _read(self) -> tuple[str, str]:
        if self._rules.path is None and not self._path.exists():
            return "", ""
        try:
            return read_text(self._path), ""
        except SetupError as error:
            return "", str(error)

    def _try_reload(self, text: str) -> str:
        """Put the text in force, or return why not."""
        rules = self._rules
        if text == rules.text:
            return ""
        try:
            file = parse_rules(text, self._path)
            if not (file.model_fields_set or rules.is_empty):
                raise SetupError(EMPTY_PROBLEM.format(path=self._path))
            if _is_cut_short(rules.text, rules.file, text, file):
                raise SetupError(CUT_SHORT_PROBLEM.format(path=self._path))
            rules.reload(self._path, text, file)
        except SetupError as error:
            return str(error)
        logs.say(f"Rules: read {self._path.absolute()} again.")
        logs.audit("nobody", "rules", "reload-rules", "done")
        return ""

    def _tell_admins(self, tx: Transaction, problem: str) -> None:
        self._topics.add(topic := f"rules file: {problem}")
        self._core.admins.tell_once(tx, topic, REFUSED_NOTICE, problem=as_code(problem))
        tx.on_commit(lambda: log.error("The last good rules stay. %s", problem))

    def _resolve(self, tx: Transaction) -> None:
        for topic in self._topics:
            self._core.admins.resolve(tx, topic)
        tx.on_commit(self._topics.clear)


def _is_cut_short(old_text: str, old: RulesFile, text: str, new: RulesFile) -> bool:
    """Whether a writer may have stopped halfway. The start of a TOML file is often valid by itself.

    Someone may also have deleted the last lines, so whole lines may go if none of them was a restriction.
    """
    text = text.rstrip()
    if not old_text.startswith(text):
        return False
    rest_of_line = old_text.removeprefix(text).partition("\n")[0].strip()
    is_mid_line = bool(text and rest_of_line) and not rest_of_line.startswith("#")
    return (is_mid_line and old != new) or not _restrictions(old) <= _restrictions(new)


def _restrictions(file: RulesFile) -> set[tuple[str, str, str]]:
    """List the keys whose loss would open something, each with its table."""
    tables: dict[str, Mapping[str, RulesTable]] = {
        "access": {"": file.access},
        "tools": file.tools,
        "docs": file.docs,
        "channels": file.channels,
    }
    return {
        (kind, name, key)
        for kind, named in tables.items()
        for name, table in named.items()
        for key in table.model_fields_set.intersection(RESTRICTING_KEYS)
    }
