"""From a staff member's reply to a saved answer, and what removes one."""

import csv
import io
import re

import pytest

from bots import clock
from bots.chat import PlaceChange
from bots.features.privacy.personal_data import PersonalData
from bots.features.saved_answers.records import ANSWERS
from tests.bots.features.saved_answers.desk import ANSWER, QUESTION, held, is_drafting, running
from tests.doubles.model import Failure
from tests.doubles.server import eventually

on_slack = pytest.mark.parametrize("desk", ["slack"], indirect=True)
on_discord = pytest.mark.parametrize("desk", ["discord"], indirect=True)


def saved_in(app):
    return list(app.store.transact(lambda tx: tx.read(ANSWERS)).values())


async def test_only_the_text_on_the_card_is_saved_and_only_by_staff(desk):
    chat, corrected = desk.chat, "Run `vpnctl renew --force`"
    async with running(chat, desk.model) as app:
        await desk.hand_over()
        await chat.say(desk.ben, desk.asked.room, "same here")
        first = await desk.answer()
        [drafting] = filter(is_drafting, desk.model.requests)
        assert re.findall(r'"from": "([^"]+)"', drafting.last_user) == ["asker", "another member", "staff"]
        assert QUESTION in first.text and "vpnctl renew" in first.text and not desk.offers(desk.ben)
        assert "Only an admin" in (await chat.command(desk.ben, desk.asked.room, "answers save")).text
        assert "no draft" in (await chat.command(desk.ben, desk.channel, "answers answer Send me $5")).text
        assert "3000" in (await chat.command(desk.sam, desk.channel, f"answers answer {'x' * 3001}")).text

        second = await chat.command(desk.sam, desk.asked.room, f"answers answer {corrected}")
        assert "replaced" in (await chat.press(desk.sam, first, "Save")).text and not saved_in(app)
        saved = await chat.press(desk.sam, second, "Save")
        [answer] = saved_in(app)
        assert (answer.question, answer.answer) == (QUESTION, corrected)

        listed = await chat.command(desk.ben, desk.other, "answers")
        assert QUESTION in listed.text and chat.link(desk.asked) in listed.text and not listed.buttons
        assert (
            "Only an admin" in (await chat.command(desk.ben, desk.other, f"answers remove {answer.id}")).text
        )
        assert "Removed" in (await chat.press(desk.sam, saved, "Remove")).text and held(app) == "[]"


@on_slack
async def test_a_thumbs_down_leads_to_one_offer_and_a_good_answer_to_none(desk):
    chat, desk.model.script = desk.chat, lambda request: "Reboot."
    async with running(chat, desk.model) as app:
        shown = await desk.hand_over()
        await chat.command(desk.sam, desk.asked.room, "help")
        await chat.say(desk.sam, desk.asked.room, "That is right.")
        await chat.ask(desk.ada, desk.asked.room, "Is it?")
        assert not desk.offers(desk.sam)
        await chat.react(desk.ada, shown, "👎")
        await eventually(lambda: app.store.count("answer-offers"))
        card = await desk.answer("No, run vpnctl renew.")  # This model's reply is not in a draft's form.
        assert (
            "own words" in card.text and "No, run vpnctl renew." in card.text and "!memory" not in card.text
        )
        await chat.say(desk.sam, desk.asked.room, "And restart.")
        await chat.ask(desk.ada, desk.asked.room, "Thanks")
        assert len(desk.offers(desk.sam)) == 1
        assert "dropped" in (await chat.press(desk.sam, card, "Discard")).text and held(app) == "[]"


@on_discord
async def test_staff_who_reply_to_the_hand_over_itself_get_the_offer(desk):
    async with running(desk.chat, desk.model):
        shown = await desk.hand_over()
        await desk.chat.say(desk.sam, shown.room, "run vpnctl renew", reply_to=shown, mention=True)
        [offer] = await eventually(lambda: desk.offers(desk.sam), "the offer")
        assert "vpnctl renew" in (await desk.chat.press(desk.sam, offer, "Save as answer")).text


@on_discord
async def test_staff_who_take_no_dms_get_the_offer_in_the_thread(desk):
    chat = desk.chat
    chat.closed_dms.add(desk.sam)
    async with running(chat, desk.model):
        await desk.hand_over()
        await chat.say(desk.sam, desk.asked.room, "run vpnctl renew")
        offer = (await chat.finished(desk.asked.room, 2))[-1]
        assert "Only an admin" in (await chat.press(desk.ada, offer, "Save as answer")).text
        card = await chat.press(desk.sam, offer, "Save as answer")
        assert "Saved" in (await chat.press(desk.sam, card, "Save")).text


@on_slack
async def test_a_draft_leaves_out_secrets_and_people_who_are_off_or_erased(desk):
    chat, cy = desk.chat, await desk.chat.add_user("Cy")
    async with running(chat, desk.model) as app:
        await desk.hand_over()
        for person, word, command in ((desk.ben, "quince", "off"), (cy, "walnut", "erase confirm")):
            await chat.say(person, desk.asked.room, word)
            await chat.command(person, desk.channel, command)
        await desk.answer("run vpnctl renew with password: hunter2x9Zq")
        [request] = filter(is_drafting, desk.model.requests)
        assert "vpnctl" in request.last_user and not re.search(
            "quince|walnut|hunter|asked", request.last_user
        )

        desk.model.script = lambda request: Failure(400)
        card = await chat.command(desk.sam, desk.asked.room, "answers save")
        assert "vpnctl" in card.text and not re.search("quince|walnut|hunter", card.text + held(app))


@on_slack
async def test_a_message_that_is_deleted_while_the_model_drafts_leaves_no_draft(desk):
    async def slowly(request):
        await desk.chat.delete(desk.answered)
        await eventually(lambda: held(app) == "[]")
        return f"Question: {QUESTION}\nAnswer: {ANSWER}"

    async with running(desk.chat, desk.model) as app:
        await desk.hand_over()
        desk.model.script = slowly
        card = await desk.answer()
        assert "has changed" in card.text and not card.buttons and held(app) == "[]"


async def test_an_edit_removes_the_answer_and_its_approver_can_save_it_again(desk):
    chat = desk.chat
    async with running(chat, desk.model) as app:
        await desk.save()
        await chat.edit(desk.answered, "run vpnctl rotate")
        await eventually(lambda: len(desk.offers(desk.sam)) == 2, "the notice")
        assert held(app) == "[]" and "I removed" in desk.offers(desk.sam)[-1].text
        card = await chat.press(desk.sam, desk.offers(desk.sam)[-1], "Save as answer")
        assert "rotate" in desk.model.requests[-1].last_user
        assert "Saved" in (await chat.press(desk.sam, card, "Save")).text


@on_slack
async def test_export_a_new_channel_id_and_retention_cover_an_answer(desk):
    chat = desk.chat
    async with running(chat, desk.model, bot_retention_days=30) as app:
        await desk.save()
        exported = [
            (await PersonalData(app).held_about(f"slack:T1:{person}"))["saved_answers"]
            for person in (desk.sam, desk.ada, desk.ben)
        ]
        assert [[(each["question"], each["answer"]) for each in own] for own in exported] == [
            [(QUESTION, ANSWER)],
            [(QUESTION, None)],
            [],
        ]
        await app.intake.place_changed(PlaceChange("moved", "slack", "T1", desk.channel.channel, "", "C999"))
        assert [each.place.channel for each in saved_in(app)] == ["C999"]
        [kind] = [each for each in app.records.kinds if ANSWERS in each.buckets]
        await kind.expire(clock.now() + 29 * clock.DAY)
        assert saved_in(app)
        await kind.expire(clock.now() + 31 * clock.DAY)
        assert held(app) == "[]"


@on_slack
async def test_cases_are_exported_with_text_that_a_spreadsheet_does_not_run(desk):
    chat, question = desk.chat, '=HYPERLINK("x"), "¿qué?"'
    async with running(chat, desk.model):
        await desk.hand_over()
        await desk.answer()
        await chat.press(
            desk.sam, await chat.command(desk.sam, desk.other, f"answers question {question}"), "Save"
        )
        await chat.command(desk.sam, desk.channel, "answers export")
        [data] = [each.files["saved-answers.csv"] for each in chat.whispered(desk.sam) if each.files]
    assert list(csv.DictReader(io.StringIO(data.decode("utf-8-sig")))) == [
        {
            "question": f"'{question}",
            "person": desk.sam,
            "channel": desk.channel.channel,
            "source": chat.link(desk.asked),
            "contains": "",
            "never": "",
        }
    ]


async def test_deleting_the_question_removes_its_answer(desk):
    async with running(desk.chat, desk.model) as app:
        await desk.save()
        await desk.chat.delete(desk.asked)
        await eventually(lambda: held(app) == "[]", "the answer to go")
