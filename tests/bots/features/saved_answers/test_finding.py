"""A saved answer as a source of search."""

from contextlib import closing

import pytest

from bots.admin.backup import backup, restore
from bots.features.saved_answers.index import AnswerIndex
from bots.features.saved_answers.records import SavedAnswer
from memory.index import IndexUnavailable
from memory.store import open_store
from tests.bots.features.saved_answers.desk import ANSWER, QUESTION, held, running, write_rules
from tests.doubles.model import call
from tests.doubles.server import eventually

on_slack = pytest.mark.parametrize("desk", ["slack"], indirect=True)


def searching(request):
    return "Done [1]" if request.tool_results else call("search", query="renew vpn certificate")


def tool_names(request):
    return {each["function"]["name"] for each in request.body["tools"]}


async def test_the_first_saved_answer_turns_the_search_tool_on(desk, tmp_path):
    chat = desk.chat
    async with running(chat, desk.model):
        assert "search" not in tool_names(await desk.prompt_for("Hello", desk.other))
        await desk.save()
        assert "vpnctl" not in (await desk.prompt_for("Where is the canteen?")).last_user
        desk.model.script = searching
        for room in (desk.other, await chat.dm(desk.ben)):
            shown = await chat.ask(desk.ben, room, "Could you look?")
            assert ANSWER in desk.model.requests[-1].tool_results[-1] and chat.link(desk.asked) in shown.text
    assert not (tmp_path / "data/search.db").exists()


@pytest.mark.parametrize("change", ["edit", "delete"])
async def test_a_change_that_the_bot_missed_is_found_before_the_answer_is_given(desk, change):
    async with running(desk.chat, desk.model):
        await desk.save()
    await eventually(lambda: not desk.chat.connections)
    await (
        desk.chat.edit(desk.answered, "never mind") if change == "edit" else desk.chat.delete(desk.answered)
    )
    async with running(desk.chat, desk.model) as app:
        assert "vpnctl" not in (await desk.prompt_for(QUESTION)).last_user
        assert held(app) == "[]"


@on_slack
async def test_a_backup_holds_saved_answers_and_a_channel_can_narrow_them(desk, tmp_path):
    async with running(desk.chat, desk.model) as app:
        await desk.save()
        backup(app.store, tmp_path / "backup.txt")
    await eventually(lambda: not desk.chat.connections)
    (tmp_path / "data").rename("lost")
    third = await desk.chat.add_channel("third")
    narrowed = [(desk.other, "handbook"), (third, "#Help")]
    tables = (
        f'[channels.{room.channel}]\nsearch_first = true\nsources = ["{name}"]\n' for room, name in narrowed
    )
    write_rules(desk.rules + "".join(tables))
    with closing(open_store("data")) as store:
        restore(app.settings, store, tmp_path / "backup.txt", replace=False)
    async with running(desk.chat, desk.model):
        found = [
            ANSWER in (await desk.prompt_for(QUESTION, each)).last_user
            for each in (desk.channel, third, desk.other)
        ]
        assert found == [True, True, False]


class NoEmbedder:
    def embed(self, texts, wait=None):
        raise IndexUnavailable


@pytest.mark.parametrize(
    ("query", "is_first"),
    [
        ("hi all, does anyone know how I can renew my VPN certificates? thanks", True),
        ("VPN certificate renewal", True),
        ("vpnctl", False),
        ("New laptop, third day in Lisbon, hotel wifi fine, but it says to renew the VPN certificate", False),
        ("How do I book a meeting room?", None),
        ("How do I?", None),
        ("", None),
    ],
)
def test_without_an_embedder_words_tell_the_same_question_from_a_related_one(query, is_first):
    saved = SavedAnswer(None, QUESTION, ANSWER, (), "", 0)
    found = [each.is_same_question for each in AnswerIndex(NoEmbedder()).search(query, [saved])]
    assert found == ([] if is_first is None else [is_first])


@on_slack
async def test_a_model_that_gets_no_tools_is_given_the_answer_and_code_cites_it(desk, monkeypatch):
    async with running(desk.chat, desk.model):
        await desk.save()
    await eventually(lambda: not desk.chat.connections)
    monkeypatch.setattr("bots.settings.Settings.model_gets_tools", False)
    desk.model.script = lambda request: "Run vpnctl renew and restart the client."
    async with running(desk.chat, desk.model):
        shown = await desk.chat.ask(desk.ben, desk.other, QUESTION)
    assert f"> {ANSWER}" in desk.model.requests[-1].last_user and desk.chat.link(desk.asked) in shown.text
