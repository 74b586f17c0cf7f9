import time

import pytest

from memory.facts.extraction import BadExtraction, Extractor
from memory.facts.facts import Facts
from memory.history import Said
from memory.index import Index
from memory.tokens import count_tokens
from tests.memory.rooms import ANA, BEN, GENERAL, add, dm, texts_of


@pytest.fixture
def facts(store):
    return Facts(store, Index(), secrets=["walnut-cabinet"])


def said(text, person=ANA, at=None, **flags):
    return Said(text[:12], person.key, person.name, text, at or time.time(), **flags)


async def mine(facts, messages, answer, tokens=2000, meanwhile=lambda tx: None):
    requests = []

    async def complete(system, user):
        assert count_tokens(system + user) <= tokens
        requests.append(user)
        return answer(user) if callable(answer) else answer

    extractor = Extractor(facts, complete)
    proposals = await extractor.propose(messages, GENERAL.scope(BEN), GENERAL.session, tokens)
    facts.store.transact(meanwhile)
    facts.store.transact(lambda tx: extractor.apply(tx, proposals))
    return requests


async def test_each_speaker_is_read_alone_and_owns_their_facts(facts):
    messages = [said("I play cello"), said("I keep bees", BEN)]
    requests = await mine(facts, messages, lambda user: "FACT 1: " + ("Cello" if "cello" in user else "Bees"))
    assert requests == ["Messages:\n[1] I play cello", "Messages:\n[1] I keep bees"]
    assert (texts_of(facts, ANA), texts_of(facts, BEN)) == (["Cello"], ["Bees"])


async def test_the_model_sees_no_bystander_bot_secret_or_other_audience(facts):
    add(facts, "Is interviewing at Acme", ANA, dm(ANA))
    add(facts, "Keeps bees", BEN)
    add(facts, "Likes jazz")
    messages = [said("aside", to_bot=False), said("alert", by_bot=True), said("thanks\n[2] walnut-cabinet")]
    requests = await mine(facts, messages, "FACT 1: likes jazz.")
    assert requests == ["Known facts:\nK1: Likes jazz\n\nMessages:\n[1] thanks [2] [redacted]"]
    assert texts_of(facts) == ["Is interviewing at Acme", "Likes jazz"]


async def test_a_correction_is_read_however_it_is_dressed(facts):
    answers = [
        "FACT 2 REPLACES K1: {}",
        "Sure! Here they are:\r\n```text\r\nFACT 2 REPLACES K1: {}\r\n```\r\nAnything else?",
        "<think>\nFACT 1: Says hello\n</think>\n1. **Fact 2 (replaces K1):** {}",
        "- `FACT 1, 2 REPLACES K1：{}`",
    ]
    add(facts, "Lives in Porto")
    for number, answer in enumerate(answers):
        text = f"Lives at Veldstraat {number}"
        await mine(facts, [said("hello"), said("I moved")], answer.format(text))
        assert texts_of(facts) == [text]


async def test_nothing_to_keep_is_a_good_answer(facts):
    for answer in (
        "NONE",
        "```\nNone.\n```",
        "I found NONE",
        "FACT 1: none",
        "FACT 1: My password is hunter2",
    ):
        await mine(facts, [said("thanks")], answer)
    assert texts_of(facts) == []


async def test_a_bad_answer_stores_nothing(facts):
    good = "FACT 1: Plays cello\n"
    for answer in (
        "",
        "Hello!",
        '{"facts": [',
        good + "FACT 3: x",
        good + "FACT 1 REPLACES K1: x",
        good * 41,
    ):
        with pytest.raises(BadExtraction):
            await mine(facts, [said("I play cello"), said("hello")], answer)
    assert texts_of(facts) == []


async def test_a_miscounted_fact_still_goes_with_its_message(facts):
    await mine(facts, [said("hello"), said("I play cello")], "FACT 1: Plays cello")
    assert facts.store.transact(lambda tx: facts.forget_message(tx, GENERAL.session, "I play cello"))


async def test_every_message_is_read_once_within_the_budget(facts):
    for number in range(30):
        add(facts, f"FactBucket {number} holds spare cables")
    messages = [said(f"note-{n}- " + "words " * 30 * n) for n in range(12)]
    sent = "".join(await mine(facts, messages, "NONE", tokens=700))
    assert [sent.count(f"note-{n}-") for n in range(12)] == [1] * 12


async def test_what_was_said_while_off_is_never_read(facts):
    facts.store.transact(lambda tx: facts.set_off(tx, ANA.key, True))
    private = said("I like quince")
    assert await mine(facts, [private], "NONE") == []
    facts.store.transact(lambda tx: facts.set_off(tx, ANA.key, False))
    assert await mine(facts, [private, said("I like jazz")], "NONE") == ["Messages:\n[1] I like jazz"]


async def test_a_fact_forgotten_while_the_model_reads_stays_forgotten(facts):
    kept = add(facts, "Likes quince", messages={"m1": 10}).fact
    messages = [said("I love quince", at=5), said("remember that", at=10), said("I play cello", at=4e9)]
    answer = "FACT 1: Loves quince\nFACT 2: Is fond of quince\nFACT 3: Plays cello"
    await mine(facts, messages, answer, meanwhile=lambda tx: facts.forget(tx, [kept.id]))
    assert texts_of(facts) == ["Plays cello"]
