"""`twiceshy memory …`: shows and changes the stored data from the operator's shell."""

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from bots import env_file, logs
from bots.admin.backup import backup, restore
from bots.admin.damaged import damage_warning, list_damaged
from bots.app import ADAPTERS, add_features
from bots.chat.cleaning import escape_invisible
from bots.features import audit
from bots.features.blocks import open_gate
from bots.features.privacy.personal_data import PersonalData
from bots.features.search.location import forget_server
from bots.sessions.gaps import WATCHES
from bots.sessions.identity import hand_to_next_bot
from bots.sessions.session import ERASED, SPOKE_IN, name_of
from bots.settings import Settings, SetupError
from bots.turns.feature import Core
from memory.facts import buckets
from memory.store import Store, StoreUnavailable

PRINT_CHARS = 100_000
NEVER_READ = "If that key is right, their earlier messages will never be read."


def bare_core(settings: Settings) -> Core:
    """Build the core without twiceshy.toml and the MCP file, so a mistake in one cannot stop an erase."""
    return Core(settings.model_copy(update={"bot_config": Path(os.devnull), "bot_mcp_config": None}))


async def run_memory(settings: Settings, arguments: Namespace) -> int:
    core = bare_core(settings)
    add_features(core)
    audit_trail = audit.AuditTrail(core)
    audit_trail.start()
    try:
        text = await _run_action(core, arguments, _settings_files(settings))
        if arguments.action != "damaged" and (warning := damage_warning(core.store)):
            print(escape_invisible(warning), file=sys.stderr)
    except StoreUnavailable as error:
        raise SetupError(f"The store failed: {error}") from None
    finally:
        await audit_trail.pending.flush()
        core.store.close()
    _print([text] if isinstance(text, str) else text)
    return 0


def _print(pieces: Iterable[str]) -> None:
    """Write in small pieces, since an export can be large. JSON is UTF-8, whatever the locale."""
    for piece in chain(pieces, "\n"):
        for start in range(0, len(piece), PRINT_CHARS):
            # People's text may hold escape codes, which must not reach the operator's terminal.
            sys.stdout.buffer.write(escape_invisible(piece[start : start + PRINT_CHARS]).encode())
    sys.stdout.buffer.flush()


def _settings_files(settings: Settings) -> set[Path]:
    files = env_file.PATH, settings.bot_config or Path("twiceshy.toml"), settings.bot_mcp_config
    return {file.resolve() for file in files if file}


async def _run_action(core: Core, arguments: Namespace, own_files: set[Path]) -> str | Iterable[str]:
    personal, gate = PersonalData(core), open_gate(core)
    match arguments.action:
        case "show" if not arguments.person:
            return _overview(core.store)
        case "show":
            return _describe_export(await personal.held_about(_find_person(core, arguments.person)))
        case "export":
            held = await personal.held_about(_find_person(core, arguments.person))
            return json.JSONEncoder(ensure_ascii=False, indent=2).iterencode(held)
        case "erase":
            person = _find_person(core, arguments.person, or_unknown=True)
            is_known = person in _known_people(core)
            name = core.store.transact(lambda tx: name_of(tx, person))
            whom = escape_invisible(f"{name} ({person})" if name else person)
            if not arguments.yes and not _confirmed(f"Erase all that is held about {whom}? [y/N] "):
                raise SetupError("Nothing was erased. Answer y, or add --yes.")
            try:
                done = await personal.erase_person(person, by="operator", where="shell")
            except StoreUnavailable as error:
                raise SetupError(f"The erase is not finished: {error}. Fix that, and erase again.") from None
            return f"Found {whom}. {done}" if is_known else f"Nothing was held about {person}. {NEVER_READ}"
        case "blocks" if arguments.lift:
            if not arguments.id or not gate.lift(arguments.id.lower()):
                raise SetupError("Give the id of a block, as `twiceshy memory blocks` lists them.")
            logs.audit("operator", "shell", f"lift:{arguments.id}", "lifted")
            return "Lifted."
        case "blocks":
            return str(gate.blocks())
        case "decisions":
            return str(gate.decisions())
        case "damaged":
            return list_damaged(core.store, delete=arguments.delete)
        case "detach-index":
            forget_server(core.store)
            return "Detached. Erase no longer looks for the PostgreSQL server that had the search index."
        case "new-bot":
            for adapter in ADAPTERS:
                core.store.transact(partial(hand_to_next_bot, adapter.name))
            return (
                "The data goes to the bot that connects next, so restart it. What is held about the places "
                "that it is not in is deleted 30 days later."
            )
        case "backup":
            if arguments.file.resolve() in own_files:
                raise SetupError(f"{arguments.file} holds the bot's settings. Give a new file's name.")
            return backup(core.store, arguments.file, core.settings.bot_encryption_key.get_secret_value())
        case _:
            erased = core.store.transact(lambda tx: tx.read(ERASED))
            done = restore(core.settings, core.store, arguments.file, replace=arguments.replace)
            await _erase_again(core, erased)
            return done


async def _erase_again(core: Core, erased: dict[str, float]) -> None:
    """A backup must not bring back the people who were erased after it was made."""
    known, watches = core.store.transact(lambda tx: (tx.read(ERASED), tx.read(WATCHES)))
    made_at = max((watch.heard_until for watch in watches.values()), default=0)
    for person, at in erased.items():
        if at > max(made_at, known.get(person, 0)):
            await PersonalData(core).erase_person(person, by="operator", where="shell", at=at)


def _confirmed(question: str) -> bool:
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _count(store: Store, prefix: str) -> Counter[str]:
    return Counter(record.bucket.removeprefix(prefix) for record in store.dump(prefix))


def _pluralise(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _overview(store: Store) -> str:
    names = {person: speaker.name for person, _, speaker in SPOKE_IN.scan(store)}
    sessions, facts = _count(store, SPOKE_IN.of("").name), _count(store, buckets.own("").name)
    lines = [
        f"{person}  {names.get(person, '')}: {_pluralise(sessions[person], 'conversation')}, "
        f"{_pluralise(facts[person], 'fact')}"
        for person in sorted(sessions | facts)
    ]
    return "\n".join([f"Data: {store.location}", *(lines or ["Nothing is held about anyone."])])


def _known_people(core: Core) -> set[str]:
    others = (person for kind in core.records.kinds if kind.people for person in kind.people())
    return {*_count(core.store, SPOKE_IN.of("").name), *_count(core.store, buckets.own("").name), *others}


def _find_person(core: Core, given: str, *, or_unknown: bool = False) -> str:
    """Find a person's key from a key, a user id or, failing those, a name."""
    wanted = given.strip().lstrip("@").casefold()
    known = sorted(_known_people(core))
    names = core.store.transact(lambda tx: {key: name_of(tx, key) for key in known})
    matches = [key for key in known if wanted in (key.casefold(), key.rpartition(":")[2].casefold())]
    # "Ada" is ambiguous beside "Ada King": either may be meant, and an erase cannot be undone.
    words = set(wanted.split())
    matches = matches or [key for key in known if words and words <= set(names[key].casefold().split())]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise SetupError(f"That fits several people. Give one of: {_list_people(matches, names)}")
    if same_id := [key for key in known if _platform_and_id(key) == _platform_and_id(wanted)]:
        raise SetupError(f"Nobody has exactly that key. Did you mean: {_list_people(same_id, names)}")
    if or_unknown and given.strip().startswith(("terminal:", *(f"{each.name}:" for each in ADAPTERS))):
        return given.strip()
    if similar := [key for key in known if _resembles(wanted, names[key].casefold())]:
        raise SetupError(f"Nobody has exactly that name. Did you mean: {_list_people(similar[:5], names)}")
    raise SetupError(f"Nothing is held about {given}. `twiceshy memory show` lists the people.")


def _platform_and_id(key: str) -> tuple[str, str]:
    return key.partition(":")[0].casefold(), key.rpartition(":")[2].casefold()


def _resembles(wanted: str, name: str) -> bool:
    """Whether the names differ only by an accent or a typo. That is enough for a hint, not for an erase."""
    return bool(get_close_matches(wanted, [name, *name.split()], cutoff=0.75))


def _list_people(people: list[str], names: dict[str, str]) -> str:
    return escape_invisible(", ".join(f"{key} ({names[key]})" if names[key] else key for key in people))


def _describe_export(held: dict[str, Any]) -> str:
    """Summarise an export, with a count for each of its lists."""
    lines = [held["person"]]
    for name, items in held.items():
        if isinstance(items, list):
            lines.append(f"{name.replace('_', ' ').capitalize()}: {len(items)}")
            lines += [f"  {line}" for each in items if (line := _item_line(name, each))]
    return "\n".join(lines)


def _item_line(section: str, item: object) -> str:
    match section, item:
        case "conversations", {"session": session, "turns": list(turns), "files": list(files)}:
            return f"{session}: {_pluralise(len(turns), 'turn')}, {_pluralise(len(files), 'file')}"
        case "facts", {"id": id, "text": text, "place": place}:
            return f"{id}  {text}  ({place})"
        case _, {"id": id, **rest}:
            return "  ".join([str(id), *(value for value in rest.values() if isinstance(value, str))])
    return ""
