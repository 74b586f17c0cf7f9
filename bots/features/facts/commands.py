"""The commands that list, remove, share and pin facts. Only the person who asked sees their answers."""

import re
from collections.abc import Callable, Sequence

from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.features.facts.pins import PinRule
from bots.rules import AudienceRules
from bots.turns.commands import Request
from bots.turns.feature import Listener
from bots.turns.recheck import Recheck
from memory.facts import buckets
from memory.facts.audience import Fact, may_see, may_use
from memory.facts.facts import ID_PATTERN, REFUSAL_TEXTS, Facts, FactSource
from memory.facts.recall import date_of
from memory.facts.wording import matching_facts
from memory.scope import Scope
from memory.store import Transaction

PAGE_FACTS = 8
PAGE_CHARACTERS = 1300
MAX_IDS = 50
MAX_BUTTONS = 25


class FactCommands:
    def __init__(
        self,
        facts: Facts,
        pins: Callable[[], AudienceRules],
        recheck: Recheck,
        prefix: str = "/memory",
        listeners: Sequence[Listener] = (),
    ) -> None:
        self._recheck = recheck
        self._listeners = listeners
        self._facts = facts
        self.pins = PinRule(facts.store, pins)
        self._transact = facts.store.atransact
        self._prefix = prefix

    async def facts(self, request: Request) -> Card:
        if not re.fullmatch(r"\d{0,6}", page := request.argument.strip()):
            return Card(f"Give a page number, as in `{self._prefix} facts 2`.")
        scope = await self.pins.scope(request.platform, request.place, request.person)
        # Only the asker sees the list, so a member is also shown the pins that the room does not get.
        in_private = scope if scope.gets_pins else request.scope
        facts, choices = await self._transact(
            lambda tx: (self._facts.visible(tx, in_private), self._facts.choices(tx, scope.person))
        )
        is_off = choices.off_since is not None
        off = f"\nMemory is off for you. `{self._prefix} on` turns it on." if is_off else ""
        if not facts:
            return Card(f"**Facts**: none.{off}")
        pages = _pages(facts, scope)
        number = min(max(int(page or 1), 1), len(pages))
        shown, buttons = await self._recheck.verify_facts(pages[number - 1]), []
        if shown != pages[number - 1]:
            off += "\nSome are left out, because their messages have changed or are still being checked."
        for fact in shown:
            if request.may_remove(fact):
                buttons.append(_forget_button(fact, scope))
            if fact.owner == scope.person and not fact.pinned and scope.workspace not in fact.shared_with:
                buttons.append(Button(f"Share {fact.id}", f"share {fact.id}"))
        if number < len(pages):
            buttons.append(Button("Next page", f"facts {number + 1}", "primary", needs_place=True))
        more = f" `{self._prefix} facts {number + 1}` shows the next." if number < len(pages) else ""
        title = f"**Facts**: {len(facts)}" + (f", page {number} of {len(pages)}." if pages[1:] else ".")
        return Card(f"{title}{more}{off}\n\n{_format_facts(shown, scope)}", tuple(buttons))

    async def forget(self, request: Request) -> Card:
        if not request.argument.strip():
            return Card(f"Say which fact: `{self._prefix} forget ID`, or some of its words.")
        if len(_parse_ids(request.argument)) > MAX_IDS:
            return Card(f"Give at most {MAX_IDS} ids at a time. Nothing was forgotten.")
        return await self._transact(lambda tx: self._forget(tx, request))

    def _forget(self, tx: Transaction, request: Request) -> Card:
        scope, ids = request.scope, _parse_ids(request.argument)
        visible = self._facts.visible(tx, scope)
        named = [fact for fact_id in ids if (fact := buckets.get(tx, fact_id))]
        # A fact that the person may neither see nor remove gets the same answer as an unknown id.
        named = [fact for fact in named if may_see(fact, scope) or request.may_remove(fact)]
        found = named or matching_facts(visible, request.argument)
        allowed = [fact for fact in found if request.may_remove(fact)]
        if not found:
            return Card(f"No fact matches that. `{self._prefix} facts` lists them.")
        if not allowed:
            who = "an admin" if found[0].pinned else "an operator of mine"
            return Card(f"Only its owner or {who} can remove that fact.")
        if not named and len(allowed) > 1:
            page = _pages(allowed, scope)[0]
            text = f"{len(allowed)} facts match. Choose one, or add words.\n\n{_format_facts(page, scope)}"
            return Card(text, tuple(_forget_button(fact, scope) for fact in page))
        self._facts.forget(tx, [fact.id for fact in allowed])
        # An admin can remove a fact of a room that they are not in, but is not shown it.
        shown = len(allowed) == 1 and may_see(allowed[0], scope)
        text = "Forgotten: " + (as_text(allowed[0].text) if shown else _in_backticks([f.id for f in allowed]))
        if left := [fact_id for fact_id in ids if named and all(fact.id != fact_id for fact in allowed)]:
            text += f"\nNot found, or not yours to remove: {_in_backticks(left)}"
        return Card(text)

    async def share(self, request: Request) -> Card:
        scope = request.scope
        first, server = [*request.argument.split(maxsplit=1), "", ""][:2]
        if len(ids := _parse_ids(first)) != 1:
            return Card(f"Say which fact: `{self._prefix} share ID`. `{self._prefix} facts` lists the ids.")
        fact = await self._transact(lambda tx: buckets.get(tx, ids[0]))
        not_yours = Card(f"You have no fact `{ids[0]}`. Only its owner can share a fact.")
        if not fact or fact.owner != scope.person or not may_see(fact, scope):
            return not_yours
        if fact.pinned:
            return Card("That fact is pinned, so its whole workspace or server has it already.")
        workspace, name = scope.workspace, "this workspace or server"
        if server or not workspace:
            servers = await request.platform.access.workspaces_of(request.person)
            wanted = server.strip().casefold()
            chosen = [key for key in servers if key.casefold() == wanted]
            chosen = chosen or [key for key in servers if servers[key].casefold() == wanted]
            if len(chosen) != 1:
                return self._choose_server(fact, {key: servers[key] for key in chosen} or servers)
            workspace, name = f"{request.place.platform}:{chosen[0]}", as_text(servers[chosen[0]])
        if not await self._transact(lambda tx: self._facts.share(tx, ids[0], scope.person, workspace)):
            return not_yours
        return Card(
            f"Shared: {as_text(fact.text)}\nI can now use it wherever you speak in {name}, except where "
            f"outsiders may be. `{self._prefix} forget {fact.id}` removes it."
        )

    def _choose_server(self, fact: Fact, servers: dict[str, str]) -> Card:
        if not servers:
            return Card("We have no workspace or server in common, so there is nowhere to share it.")
        buttons = [Button(name[:70], f"share {fact.id} {key}") for key, name in servers.items()]
        text = f"Share it with which server? Choose one, or type `{self._prefix} share {fact.id} NAME`."
        return Card(text, tuple(buttons[:MAX_BUTTONS]))

    async def pin(self, request: Request) -> Card:
        if not request.scope.workspace:
            return Card("A pin belongs to a workspace or server. Run this there.")
        if not request.argument.strip():
            return Card(f"Say what to pin: `{self._prefix} pin TEXT`.")
        source = FactSource(request.scope, request.person.name)
        outcome = await self._transact(lambda tx: self._facts.add(tx, request.argument, source, pinned=True))
        if outcome.fact is None:
            return Card(f"Not pinned. {REFUSAL_TEXTS[outcome.status]}")
        return Card(
            f"{'Pinned' if outcome.status == 'kept' else 'Already pinned'} as `{outcome.fact.id}`. "
            f"I use it everywhere in this workspace or server{self.pins.except_clause()}.",
            (_forget_button(outcome.fact, request.scope),),
        )

    async def off(self, request: Request) -> Card:
        await self._transact(lambda tx: self._facts.set_off(tx, request.scope.person, True))
        for listener in self._listeners:
            await listener.opted_out(request.scope.person)
        return Card(
            "Memory is off for you: I keep no new facts of yours, and use none that I have. Conversations "
            f"still keep their history. `{self._prefix} on` turns it on; "
            f"`{self._prefix} erase` deletes it all."
        )

    async def on(self, request: Request) -> Card:
        await self._transact(lambda tx: self._facts.set_off(tx, request.scope.person, False))
        return Card("Memory is on for you. I take no facts from what you said while it was off.")


def _parse_ids(argument: str) -> list[str]:
    """Returns the ids, if the argument holds nothing else. They may be pasted with their backticks."""
    words = list(dict.fromkeys(re.findall(r"\w+", argument.lower())))
    return words if all(re.fullmatch(ID_PATTERN, word) for word in words) else []


def _in_backticks(ids: Sequence[str]) -> str:
    return ", ".join(f"`{fact_id}`" for fact_id in ids)


def _forget_button(fact: Fact, scope: Scope) -> Button:
    return Button(f"Forget {fact.id}", f"forget {fact.id}", "danger", needs_place=fact.owner != scope.person)


def _pages(facts: Sequence[Fact], scope: Scope) -> list[list[Fact]]:
    pages: list[list[Fact]] = []
    room = 0
    for fact in facts:
        size = len(_fact_line(fact, scope)) + 1
        if size > room or len(pages[-1]) == PAGE_FACTS:
            pages.append([])
            room = PAGE_CHARACTERS
        pages[-1].append(fact)
        room -= size
    return pages


def _format_facts(facts: Sequence[Fact], scope: Scope) -> str:
    return "\n".join(_fact_line(fact, scope) for fact in facts)


def _fact_line(fact: Fact, scope: Scope) -> str:
    who = "you" if fact.owner == scope.person else as_text(fact.name)
    where = "here" if fact.place == scope.audience else "in your DM" if fact.in_dm else "in another channel"
    notes = [f"pinned by {who}" if fact.pinned else f"said by {who} {where}", date_of(fact)]
    if fact.shared_with and fact.owner == scope.person:
        notes.append("shared")
    if fact.paused or not may_use(fact, scope):
        notes.append("not used here")
    return f"- `{fact.id}` {as_text(fact.text)} ({', '.join(notes)})"
