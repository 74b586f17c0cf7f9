import random
import re

import pytest

from bots.chat import Person, Place
from bots.features.facts.commands import FactCommands
from bots.rules import AudienceRules
from bots.turns.commands import Request
from bots.turns.recheck import Recheck
from memory.facts.facts import Facts
from memory.index import Index
from tests.doubles.stub_platform import StubPlatform
from tests.memory.recalling import recall
from tests.memory.rooms import ABROAD, ANA, BEN, GENERAL, RANDOM, add, add_many, dm, texts_of


class Servers(StubPlatform):
    async def has_only_members(self, room, person):
        return person.standing == "member"

    async def workspaces_of(self, person):
        return {"1": "Chess Club", "2": "Choir"}


@pytest.fixture
def facts(store):
    return Facts(store, Index())


async def run(facts, text, person=ANA, place=GENERAL, admin=False):
    name, _, argument = text.partition(" ")
    request = Request(Servers(), place, person, argument, admin, is_operator=admin)
    return await getattr(FactCommands(facts, AudienceRules, Recheck(facts.store, {})), name)(request)


async def test_a_listing_has_the_rooms_facts_and_the_askers_own(facts):
    own = add(facts, "My locker is 4417", ANA, dm(ANA), messages={"m1": 2}).fact
    other = add(facts, "Keeps *bees*", BEN, messages={"m2": 1}).fact
    card = await run(facts, "facts")
    assert card.text.splitlines()[2:] == [
        f"- `{own.id}` My locker is 4417 (said by you in your DM, Jan 1, 1970, not used here)",
        f"- `{other.id}` Keeps \\*bees\\* (said by Ben here, Jan 1, 1970)",
    ]
    assert [button.command for button in card.buttons] == [f"forget {own.id}", f"share {own.id}"]
    assert "4417" not in (await run(facts, "facts", BEN, admin=True)).text


async def test_next_page_leads_through_every_fact(facts):
    add_many(facts, 20)
    for number in range(6):
        add(facts, f"{number} " + "*long " * 49)
    seen, command = [], "facts"
    while command:
        card = await run(facts, command)
        ids = re.findall(r"^- `(\w+)`", card.text, re.MULTILINE)
        assert 1 <= len(ids) <= 8
        assert len(card.text) <= 1500
        seen += ids
        command = next((button.command for button in card.buttons if button.label == "Next page"), None)
    assert len(seen) == len(set(seen)) == 26
    assert (await run(facts, "facts 99")).text == card.text
    assert "page number" in (await run(facts, "facts two")).text


async def test_words_remove_one_match_and_offer_several(facts):
    for text in ("Likes green tea", "Likes black tea", "Plays cello"):
        add(facts, text)
    assert (await run(facts, "forget CELLO")).text == "Forgotten: Plays cello"
    card = await run(facts, "forget tea")
    assert (len(card.buttons), len(texts_of(facts))) == (2, 2)
    await run(facts, card.buttons[0].command)
    for idle in ("forget", "forget *", "forget coffee"):
        await run(facts, idle)
    assert texts_of(facts) == ["Likes green tea"]


async def test_ids_work_as_people_paste_them(facts):
    first, second = (add(facts, text).fact.id for text in ("one", "two"))
    card = await run(facts, f"forget  `{first.upper()}`, {second} z9zzzz")
    assert texts_of(facts) == []
    assert card.text.endswith("not yours to remove: `z9zzzz`")


async def test_only_the_owner_or_an_admin_of_that_workspace_removes_a_fact(facts):
    public, private = add(facts, "Plays cello").fact.id, add(facts, "Acme", ANA, dm(ANA)).fact.id
    missing = await run(facts, "forget z9zzzz", BEN)
    assert "Only its owner" in (await run(facts, f"forget {public}", BEN)).text
    assert await run(facts, f"forget {public}", BEN, RANDOM) == missing
    assert await run(facts, f"forget {public}", BEN, ABROAD, admin=True) == missing
    assert await run(facts, f"forget {private}", BEN, admin=True) == missing
    assert (await run(facts, f"forget {public}", BEN, RANDOM, admin=True)).text == f"Forgotten: `{public}`"
    assert texts_of(facts) == ["Acme"]


async def test_sharing_from_a_discord_dm_needs_a_named_server(facts):
    cy = Person("7", "discord:7", "Cy")
    private = Place("discord", "discord:dm:9", "", "9", kind="dm")
    club, choir = (Place("discord", f"discord:{n}:5", n, "5").scope(cy) for n in "12")
    fact_id = add(facts, "Plays cello", cy, private).fact.id
    card = await run(facts, f"share {fact_id}", cy, private)
    assert [button.label for button in card.buttons] == ["Chess Club", "Choir"]
    assert await run(facts, f"share {fact_id} 3", cy, private) == card
    await run(facts, card.buttons[1].command, cy, private)
    assert (await recall(facts, club, ""), "cello" in await recall(facts, choir, "")) == ("", True)
    await run(facts, f"share {fact_id} chess club", cy, private)
    assert "cello" in await recall(facts, club, "")
    assert "Run this there" in (await run(facts, "pin Hello", cy, private, admin=True)).text


async def test_pin_off_and_on(facts):
    assert "Not pinned" in (await run(facts, "pin The password is hunter2", admin=True)).text
    for answer in ("Pinned", "Already pinned"):
        assert (await run(facts, "pin Deploys are on Tuesdays", admin=True)).text.startswith(answer)
    await run(facts, "off")
    assert "Memory is off" in (await run(facts, "facts")).text
    assert "pinned by Ana: Deploys" in await recall(facts, RANDOM.scope(BEN), "")
    await run(facts, "on")
    assert add(facts, "Likes jazz").status == "kept"


PEOPLE = [Person(name, f"chat:{name}", name) for name in ("Ana", "Ben")]
PEOPLE.append(Person("Oz", "chat:Oz", "Oz", standing="outsider"))
ROOMS = [
    Place(
        "chat", f"{server}:{channel}:{thread}", server, channel, thread, kind, outsiders=channel == "shared"
    )
    for server in "12"
    for channel, thread, kind in [
        ("general", "a", "channel"),
        ("general", "b", "channel"),
        ("general", "c", "private_thread"),
        ("shared", "d", "channel"),
    ]
]


class Oracle:
    """The audience table, kept as lists of who may hear what. It shares no code with the rule."""

    def __init__(self):
        self.facts = {}  # by text

    def grants(self, person, place):
        if place.kind == "dm":
            grants = {
                ("own", person.key, server)
                for server in ([place.workspace, ""] if place.workspace else ["", *"12"])
            }
        else:
            grants = {("room", place.workspace, place.channel, place.thread == "c")}
        if not place.outsiders and person.standing == "member":
            grants |= {("pin", place.workspace), ("shared", person.key, place.workspace)}
        return grants

    def heard(self, person, place):
        return {text for text, fact in self.facts.items() if fact["grants"] & self.grants(person, place)}

    def listed(self, person, place):
        private = self.heard(person, Place("chat", "", place.workspace, "", kind="dm"))
        return self.heard(person, place) | {text for text in private if self.facts[text]["owner"] == person}

    def drop(self, doomed):
        self.facts = {text: fact for text, fact in self.facts.items() if not doomed(fact)}


@pytest.mark.parametrize("seed", range(2))
async def test_no_prompt_or_answer_breaks_the_audience_rule(facts, seed):
    dice, oracle, recalled = random.Random(seed), Oracle(), 0

    def somewhere():
        person, server = dice.choice(PEOPLE), dice.choice(["", "1", "2"])
        private = Place("chat", f"{server}:{person.id}", server, f"dm-{person.id}", kind="dm")
        return person, private if dice.random() < 0.35 else dice.choice(ROOMS)

    def told(text):
        return set(re.findall(r"item\d+", text))

    for step in range(150):
        (person, place), text = somewhere(), f"item{step}"
        action = dice.choices(["say", "pin", "share", "forget", "clear", "erase"], [10, 1, 10, 3, 1, 0.4])[0]
        target = dice.choice(list(oracle.facts)) if oracle.facts else None
        could_list = oracle.listed(person, place)
        own = ("own", person.key, place.workspace)
        if action == "say" and len(oracle.facts) < 16:  # all fit a block, so it can be compared exactly
            room = {("room", place.workspace, place.channel, place.thread == "c")}
            grants = {own} | (set() if place.kind == "dm" else room)
            fact_id = add(facts, text, person, place).fact.id
            oracle.facts[text] = {"id": fact_id, "owner": person, "session": place.session, "grants": grants}
        elif action == "pin" and place.workspace and person.standing == "member" and len(oracle.facts) < 16:
            fact_id = (await run(facts, f"pin {text}", person, place, admin=True)).buttons[0].command[7:]
            grants = {("pin", place.workspace)}
            oracle.facts[text] = {"id": fact_id, "owner": person, "session": None, "grants": grants}
        elif action in ("share", "forget") and target:
            fact = oracle.facts[target]
            is_theirs = fact["owner"] == person and target in could_list
            if not fact["session"] and fact["owner"] == person:
                continue  # the oracle does not model an admin's own pins
            assert told((await run(facts, f"{action} {fact['id']}", person, place)).text) <= could_list
            if is_theirs and action == "forget":
                del oracle.facts[target]
            elif is_theirs and place.workspace:
                fact["grants"] |= {own, ("shared", person.key, place.workspace)}
        elif action == "clear":
            facts.store.transact(
                lambda tx, session=place.session: facts.forget(
                    tx, [f.id for f in facts.from_session(tx, session)]
                )
            )
            oracle.drop(lambda fact, place=place: fact["session"] == place.session)
        elif action == "erase":
            facts.store.transact(lambda tx, person=person: facts.erase(tx, person.key))
            oracle.drop(lambda fact, person=person: fact["owner"] == person)

        for person, place in (somewhere(), somewhere()):
            heard = told(await recall(facts, place.scope(person), "item"))
            assert heard == oracle.heard(person, place), (step, person, place)
            recalled += len(heard)
        pages = "".join([(await run(facts, f"facts {page}", person, place)).text for page in (1, 2)])
        own_pins = {t for t, fact in oracle.facts.items() if fact["owner"] == person and not fact["session"]}
        assert told(pages) - own_pins == oracle.listed(person, place) - own_pins, (step, person, place)
    assert recalled > 200
