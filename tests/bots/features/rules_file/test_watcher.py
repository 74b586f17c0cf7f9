from pathlib import Path

import pytest

from bots.features.rules_file.watcher import RulesWatcher
from bots.turns.admin_notices import NOTICES
from tests.bots.wired_app import ADA, BEN, channel

FILE = Path("twiceshy.toml")
GOOD = """[channels.10]
prompt = "Be kind."
alert_tokens = 1000

[access]
users = ["1"]

[tools.fetch_url]
approvers = ["7"]
"""


@pytest.fixture
def app(start_app):
    app = start_app(GOOD)
    app.watcher = RulesWatcher(app)
    return app


def write(text):
    if text is None:
        FILE.unlink()
    else:
        FILE.write_bytes(text if isinstance(text, bytes) else text.encode())


async def save(app, text):
    write(text)
    for _ in range(2):
        await app.watcher.poll()


def notices(app):
    return [each.values["problem"] for each in app.store.transact(lambda tx: tx.read(NOTICES)).values()]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
async def test_a_change_reaches_every_user_of_the_rules(app, encoding, newline, monkeypatch):
    told = []
    monkeypatch.setattr(app.platforms["discord"], "configure", lambda commands, ids: told.append(ids))
    assert app.rules.tool("fetch_url").approvers == ("7",) and not app.rules.admits(BEN, channel())
    changed = GOOD.replace('"7"', '"8"').replace('users = ["1"]', 'users = ["2"]') + "[pins]\nguests = true\n"
    await save(app, changed.replace("\n", newline).encode(encoding))
    assert app.rules.tool("fetch_url").approvers == ("8",) and app.rules.pins.guests
    assert app.rules.admits(BEN, channel()) and not app.rules.admits(ADA, channel())
    assert "8" in told[-1] and notices(app) == []


@pytest.mark.parametrize(
    "text, cause",
    [
        (None, "Cannot read"),
        ("", "has no rules"),
        ("# nothing\n", "has no rules"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        (GOOD.replace("prompt", "promt"), 'did you mean "prompt"'),
        (GOOD.replace("fetch_url", "fetch_uri"), 'did you mean "fetch_url"'),
        (GOOD.partition("[access]")[0], "half written"),
    ],
)
async def test_the_last_good_rules_stay_and_the_admins_are_told_once(app, text, cause):
    before = app.rules.file
    await save(app, text)
    await app.watcher.poll()
    assert app.rules.file is before
    [problem] = notices(app)
    assert cause in problem
    await save(app, GOOD)
    assert notices(app) == []


async def test_no_start_of_the_file_replaces_the_whole(app):
    before = app.rules.file
    for length in range(len(GOOD)):
        await save(app, GOOD[:length])
        assert app.rules.file == before, GOOD[:length]


async def test_a_file_that_is_still_changing_is_not_read(app):
    write("[pins]\nguests = true\n")
    await app.watcher.poll()
    assert not app.rules.pins.guests


async def test_the_last_lines_can_be_removed(app):
    await save(app, GOOD + '[channels.11]\nprompt = "Hi."\n')
    await save(app, GOOD)
    assert app.rules.channel(channel("11")).prompt == ""
    await save(app, GOOD.partition("[access]")[0] + "# end\n")
    assert app.rules.admits(BEN, channel())
