"""The commands that list, remove, share and pin facts. Only the person who asked sees their answers."""

import re
from collections.abc import Callable, Sequence

from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.features.facts.pins import PinRule
from bots.i18n import tr, tr_plural
from bots.i18n.formats import (
    format_day,
    format_list,
    format_number,
)
from bots.rules import AudienceRules
from bots.turns.commands import Request
from bots.turns.feature import Listener
from bots.turns.recheck import Recheck
from memory.facts import buckets
from memory.facts.audience import Fact, may_see, may_use
from memory.facts.facts import (
    ID_PATTERN,
    MAX_CHARACTERS,
    MAX_PER_AUDIENCE,
    MAX_PER_PERSON,
    Facts,
    FactSource,
    Status,
)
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
            return Card(tr("Give a page number, as in `{prefix} facts 2`.", prefix=self._prefix))
        scope = await self.pins.scope(request.platform, request.place, request.person)
        # Only the asker sees the list, so a member is also shown the pins that the room does not get.
        in_private = scope if scope.gets_pins else request.scope
        facts, choices = await self._transact(
            lambda tx: (self._facts.visible(tx, in_private), self._facts.choices(tx, scope.person))
        )
        notes = []
        if choices.off_since is not None:
            notes.append(tr("Memory is off for you. `{prefix} on` turns it on.", prefix=self._prefix))
        if not facts:
            return Card("\n".join([tr("**Facts**: none."), *notes]))
        pages = _pages(facts, scope)
        number = min(max(int(page or 1), 1), len(pages))
        shown, buttons = await self._recheck.verify_facts(pages[number - 1]), []
        if shown != pages[number - 1]:
            notes.append(
                tr("Some are left out, because their messages have changed or are still being checked.")
            )
        for fact in shown:
            if request.may_remove(fact):
                buttons.append(_forget_button(fact, scope))
            if fact.owner == scope.person and not fact.pinned and scope.workspace not in fact.shared_with:
                # Translators: This button makes a fact usable in other places. {id} is its short code.
                buttons.append(Button(tr("Share {id}", id=fact.id), f"share {fact.id}"))
        total = format_number(len(facts))
        title = tr("**Facts**: {total}.", total=total)
        if pages[1:]:
            title = tr(
                "**Facts**: {total}, page {page} of {pages}.", total=total, page=number, pages=len(pages)
            )
        if number < len(pages):
            buttons.append(Button(tr("Next page"), f"facts {number + 1}", "primary", needs_place=True))
            title += " " + tr("`{prefix} facts {page}` shows the next.", prefix=self._prefix, page=number + 1)
        return Card("\n".join([title, *notes, "", _format_facts(shown, scope)]), tuple(buttons))

    async def forget(self, request: Request) -> Card:
        if not request.argument.strip():
            return Card(
                tr("Say which fact: `{prefix} forget ID`, or some of its words.", prefix=self._prefix)
            )
        if len(_parse_ids(request.argument)) > MAX_IDS:
            return Card(tr("Give at most {limit} ids at a time. Nothing was forgotten.", limit=MAX_IDS))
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
            return Card(tr("No fact matches that. `{prefix} facts` lists them.", prefix=self._prefix))
        if not allowed and found[0].pinned:
            return Card(tr("Only its owner or an admin can remove that fact."))
        if not allowed:
            return Card(tr("Only its owner or an operator of mine can remove that fact."))
        if not named and len(allowed) > 1:
            page = _pages(allowed, scope)[0]
            question = tr_plural(
                "{count} fact matches. Choose one, or add words.",
                "{count} facts match. Choose one, or add words.",
                len(allowed),
            )
            buttons = tuple(_forget_button(fact, scope) for fact in page)
            return Card(f"{question}\n\n{_format_facts(page, scope)}", buttons)
        self._facts.forget(tx, [fact.id for fact in allowed])
        # An admin can remove a fact of a room that they are not in, but is not shown it.
        shown = len(allowed) == 1 and may_see(allowed[0], scope)
        gone = as_text(allowed[0].text) if shown else _in_backticks([fact.id for fact in allowed])
        text = tr("Forgotten: {facts}", facts=gone)
        if left := [fact_id for fact_id in ids if named and all(fact.id != fact_id for fact in allowed)]:
            text += "\n" + tr("Not found, or not yours to remove: {ids}", ids=_in_backticks(left))
        return Card(text)

    async def share(self, request: Request) -> Card:
        scope = request.scope
        first, server = [*request.argument.split(maxsplit=1), "", ""][:2]
        if len(ids := _parse_ids(first)) != 1:
            return Card(
                tr(
                    "Say which fact: `{prefix} share ID`. `{prefix} facts` lists the ids.",
                    prefix=self._prefix,
                )
            )
        fact = await self._transact(lambda tx: buckets.get(tx, ids[0]))
        not_yours = Card(tr("You have no fact `{id}`. Only its owner can share a fact.", id=ids[0]))
        if not fact or fact.owner != scope.person or not may_see(fact, scope):
            return not_yours
        if fact.pinned:
            return Card(tr("That fact is pinned, so its whole workspace or server has it already."))
        workspace = scope.workspace
        reach = tr(
            "I can now use it wherever you speak in this workspace or server, except where outsiders may be."
        )
        if server or not workspace:
            servers = await request.platform.access.workspaces_of(request.person)
            wanted = server.strip().casefold()
            chosen = [key for key in servers if key.casefold() == wanted]
            chosen = chosen or [key for key in servers if servers[key].casefold() == wanted]
            if len(chosen) != 1:
                return self._choose_server(fact, {key: servers[key] for key in chosen} or servers)
            workspace = f"{request.place.platform}:{chosen[0]}"
            reach = tr(
                "I can now use it wherever you speak in {server}, except where outsiders may be.",
                server=as_text(servers[chosen[0]]),
            )
        if not await self._transact(lambda tx: self._facts.share(tx, ids[0], scope.person, workspace)):
            return not_yours
        shared = tr("Shared: {fact}", fact=as_text(fact.text))
        undo = tr("`{prefix} forget {id}` removes it.", prefix=self._prefix, id=fact.id)
        return Card(f"{shared}\n{reach} {undo}")

    def _choose_server(self, fact: Fact, servers: dict[str, str]) -> Card:
        if not servers:
            return Card(tr("We have no workspace or server in common, so there is nowhere to share it."))
        buttons = [Button(name[:70], f"share {fact.id} {key}") for key, name in servers.items()]
        text = tr(
            "Share it with which server? Choose one, or type `{prefix} share {id} NAME`.",
            prefix=self._prefix,
            id=fact.id,
        )
        return Card(text, tuple(buttons[:MAX_BUTTONS]))

    async def pin(self, request: Request) -> Card:
        if not request.scope.workspace:
            return Card(tr("A pin belongs to a workspace or server. Run this there."))
        if not request.argument.strip():
            return Card(tr("Say what to pin: `{prefix} pin TEXT`.", prefix=self._prefix))
        source = FactSource(request.scope, request.person.name)
        outcome = await self._transact(lambda tx: self._facts.add(tx, request.argument, source, pinned=True))
        if outcome.fact is None:
            return Card(_why_not_pinned(outcome.status))
        fact = outcome.fact
        if outcome.status == "kept":
            pinned = tr("Pinned as `{id}`.", id=fact.id)
        else:
            pinned = tr("Already pinned as `{id}`.", id=fact.id)
        return Card(f"{pinned} {self.pins.reach_in_words()}", (_forget_button(fact, request.scope),))

    async def off(self, request: Request) -> Card:
        await self._transact(lambda tx: self._facts.set_off(tx, request.scope.person, True))
        for listener in self._listeners:
            await listener.opted_out(request.scope.person)
        return Card(
            tr(
                "Memory is off for you: I keep no new facts of yours, and use none that I have. "
                "Conversations still keep their history. `{prefix} on` turns it on; "
                "`{prefix} erase` deletes it all.",
                prefix=self._prefix,
            )
        )

    async def on(self, request: Request) -> Card:
        await self._transact(lambda tx: self._facts.set_off(tx, request.scope.person, False))
        return Card(tr("Memory is on for you. I take no facts from what you said while it was off."))


def _why_not_pinned(status: Status) -> str:
    match status:
        case "too_long":
            return tr(
                "Not pinned. A fact has at most {limit} characters. Shorten it or split it.",
                limit=MAX_CHARACTERS,
            )
        case "secret":
            return tr("Not pinned. It looks like a password, key or token, and those are never kept.")
        case "off":
            return tr("Not pinned. You have turned memory off.")
        case "person_full":
            return tr(
                "Not pinned. One person can have {limit} facts. Forget some first.", limit=MAX_PER_PERSON
            )
        case "audience_full":
            limit = format_number(MAX_PER_AUDIENCE)
            return tr("Not pinned. One place can have {limit} facts. Forget some first.", limit=limit)
        case "outdated":
            return tr("Not pinned. A newer fact says otherwise.")
    return tr("Not pinned. The fact is empty.")


def _parse_ids(argument: str) -> list[str]:
    """Returns the ids, if the argument holds nothing else. They may be pasted with their backticks."""
    words = list(dict.fromkeys(re.findall(r"\w+", argument.lower())))
    return words if all(re.fullmatch(ID_PATTERN, word) for word in words) else []


def _in_backticks(ids: Sequence[str]) -> str:
    return format_list(f"`{fact_id}`" for fact_id in ids)


def _forget_button(fact: Fact, scope: Scope) -> Button:
    return Button(
        tr("Forget {id}", id=fact.id), f"forget {fact.id}", "danger", needs_place=fact.owner != scope.person
    )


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
    notes = [_origin(fact, scope), format_day(fact.at)]
    if fact.shared_with and fact.owner == scope.person:
        # Translators: This describes a fact.
        notes.append(tr("shared"))
    if fact.paused or not may_use(fact, scope):
        notes.append(tr("not used here"))
    return f"- `{fact.id}` {as_text(fact.text)} ({', '.join(notes)})"


def _origin(fact: Fact, scope: Scope) -> str:
    is_here, name = fact.place == scope.audience, as_text(fact.name)
    if fact.owner != scope.person:
        if fact.pinned:
            return tr("pinned by {name}", name=name)
        return (
            tr("said by {name} here", name=name)
            if is_here
            else tr("said by {name} in another channel", name=name)
        )
    if fact.pinned:
        return tr("pinned by you")
    if is_here:
        return tr("said by you here")
    return tr("said by you in your DM") if fact.in_dm else tr("said by you in another channel")
