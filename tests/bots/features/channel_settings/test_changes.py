from dataclasses import replace

import pytest

from bots.chat import Person, PlaceChange
from bots.features.channel_settings.changes import Changes
from bots.rules.from_chat import CHANNELS
from tests.bots.wired_app import ADA, DISCORD, MONITOR, channel

MEG = Person("5", "discord:5", "Meg", manages="100")
HERE = channel()


@pytest.fixture(autouse=True)
def _no_roles(monkeypatch):
    async def roles(place):
        return {}

    monkeypatch.setattr(DISCORD, "roles", roles, raising=False)


def propose(app, id="a", **wanted):
    proposal = app.store.transact(lambda tx: Changes(app).propose(tx, id, HERE, MEG, wanted, {}))
    return f"settings apply {id}-{proposal.version}"


async def run(app, command, person=MEG, place=HERE):
    return await app.intake.command(place, person, command)


async def test_only_an_admin_of_that_server_applies_and_only_there(start_app):
    app = start_app()
    apply = propose(app, answer_without_mention=True)
    assert "only an admin" in (await run(app, apply, ADA)).text
    assert "closed" in (await run(app, apply, replace(MEG, manages="200"), channel(server="200"))).text
    assert "closed" in (await run(app, apply, place=channel("11"))).text
    assert not app.rules.channel(HERE).answer_without_mention
    await run(app, apply)
    assert app.rules.channel(HERE).answer_without_mention
    assert not app.rules.channel(channel(server="200")).answer_without_mention


async def test_a_card_applies_only_what_it_showed(start_app):
    app = start_app()
    first, second = propose(app, prompt="One."), propose(app, search_first=True)
    other = propose(app, "b", prompt="Two.")
    assert "closed" in (await run(app, first)).text
    await run(app, second)
    assert "changed since" in (await run(app, other)).text
    assert (app.rules.channel(HERE).prompt, app.rules.channel(HERE).search_first) == ("One.", True)


async def test_a_cancelled_card_is_closed(start_app):
    app = start_app()
    apply = propose(app, prompt="One.")
    await run(app, apply.replace("apply", "cancel"))
    assert "closed" in (await run(app, apply)).text


async def test_undo_goes_back_one_change_however_often_it_is_pressed(start_app):
    app = start_app()
    await run(app, propose(app, prompt="One."))
    [undo] = (await run(app, propose(app, prompt="Two."))).buttons
    for _ in range(2):
        await run(app, undo.command)
        assert app.rules.channel(HERE).prompt == "One."
    await run(app, "settings  Undo.")
    assert app.rules.channel(HERE).prompt == ""
    assert "no change" in (await run(app, "settings undo")).text


async def test_the_file_wins_even_with_a_default_value(start_app):
    await run(app := start_app(), propose(app, answer_without_mention=True, search_first=True))
    app = start_app("[channels.10]\nanswer_without_mention = false")
    assert "which wins over a change from chat" in (await run(app, "settings")).text
    assert (app.rules.channel(HERE).answer_without_mention, app.rules.channel(HERE).search_first) == (
        False,
        True,
    )


async def test_a_bot_from_chat_does_not_pass_the_access_rules(start_app):
    await run(app := start_app(), propose(app, bots=[MONITOR.id]))
    assert app.rules.admits(MONITOR, HERE)
    app = start_app('[access]\nchannels = ["11"]')
    app.rules.from_chat.refresh(app.store)
    assert not app.rules.admits(MONITOR, HERE)


async def test_an_erase_takes_the_admins_words_and_name_but_leaves_the_switches(start_app):
    app = start_app()
    await run(app, propose(app, prompt="Old walrus.", answer_without_mention=True))
    await run(app, propose(app, prompt="New walrus."))
    propose(app, prompt="Open walrus.")
    [kind] = [each for each in app.records.kinds if CHANNELS in each.buckets]
    assert str(await kind.export(MEG.key)).count("walrus") == 3 and kind.people() == {MEG.key}
    await kind.erase(MEG.key)
    stored = str(list(app.store.dump()))
    assert "walrus" not in stored and MEG.key not in stored
    app.rules.from_chat.refresh(app.store)
    assert (app.rules.channel(HERE).prompt, app.rules.channel(HERE).answer_without_mention) == ("", True)


async def test_settings_follow_a_new_id_and_go_with_their_channel(start_app, monkeypatch):
    monkeypatch.setattr("bots.chat.channel_ids._former_ids", {})
    await run(app := start_app(), propose(app, prompt="One."))
    await app.intake.place_changed(PlaceChange("moved", "discord", "100", "10", new_channel="12"))
    assert list(app.store.transact(lambda tx: tx.read(CHANNELS))) == ["discord:100:12"]
    assert "One." in (await run(app, "settings", place=channel("12"))).text
    [kind] = [each for each in app.records.kinds if CHANNELS in each.buckets]
    kind.relocate(lambda place: None)
    assert "One." not in (await run(app, "settings", place=channel("12"))).text
    assert app.rules.channel(channel("12")).prompt == ""
