import re
from dataclasses import replace
from pathlib import Path

import pytest

from bots.chat import Person, Place
from bots.rules import Rules
from bots.settings import Settings, SetupError

DOCS = Path(__file__).parents[2] / "docs/control.md"
ADA = Person("U1", "slack:T1:U1", "Ada", roles=("S1",))
HERE = Place("slack", "slack:T1:C1:1.0", "T1", "C1", "1.0")
DM = Place("discord", "discord:dm:5", "", "5", kind="dm")


def rules(text, **settings):
    Path("twiceshy.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Rules(Settings(**settings))


def test_the_documented_example():
    example = rules(re.search(r"```toml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    desk = replace(HERE, workspace="T0123ABCD", channel="C0HELP1234")
    alerts = replace(desk, channel="C0ALERT123")
    engineer, monitor = replace(ADA, roles=("S0ENGINEER",)), replace(ADA, id="B0MONITOR1", standing="bot")
    assert example.admits(replace(ADA, standing="guest"), desk) and not example.admits(ADA, HERE)
    assert example.channel(desk).answer_without_mention and example.channel(desk).model == "gpt-6-luna"
    assert example.admits(monitor, alerts) and not example.admits(monitor, desk)
    runs_code = [
        example.may_call("run_python", *who) for who in ((engineer, alerts), (engineer, desk), (ADA, alerts))
    ]
    assert runs_code == [True, False, False]
    assert example.tool("schedule").approvers == ("U0LEAD1234",)


@pytest.mark.parametrize(
    ("access", "standing", "place", "admitted"),
    [
        ("", "member", HERE, True),
        ("", "guest", HERE, False),
        ("guests = true", "guest", HERE, True),
        ("guests = true", "outsider", HERE, False),
        ("outsiders = true", "outsider", DM, True),
        ('users = [" u1 "]', "outsider", HERE, True),
        ('users = ["U2"]', "member", HERE, False),
        ("users = []", "member", HERE, False),
        ('users = ["U2"]\nroles = ["S1"]', "member", HERE, True),
        ('roles = ["S1"]', "guest", HERE, False),
        ('roles = ["S1"]\nchannels = ["C2"]', "member", HERE, False),
        ('channels = ["C2"]\nservers = ["t1"]', "member", HERE, True),
        ('servers = ["T1"]', "member", DM, False),
        ('channels = ["dm"]', "member", DM, True),
        ('channels = ["dm"]', "member", HERE, False),
        ("channels = [5]", "member", DM, True),
        ('users = ["U1"]', "bot", HERE, False),
    ],
)
def test_access(access, standing, place, admitted):
    assert rules(f"[access]\n{access}").admits(replace(ADA, standing=standing), place) == admitted


def test_rules_for_every_dm():
    closed = rules("[channels.dm]\ntools = []")
    assert closed.may_call("work", ADA, HERE) and not closed.may_call("work", ADA, DM)


def test_an_admin_passes_access_but_not_a_tools_rule():
    closed = rules("[access]\nusers = []\n[tools.work]\nusers = []", bot_admins="s1")
    assert closed.admits(ADA, HERE) and not closed.may_call("work", ADA, HERE)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[acess]", 'unknown key "acess"; did you mean "access"?'),
        ("[colours]", 'unknown key "colours".'),
        ("[channel.C1]", 'did you mean "channels"?'),
        ("[tools.work]\nApprover = []", '[tools.work] unknown key "Approver"; did you mean "approvers"?'),
        ("[channels.C1]\nanswer-without-mention = true", 'did you mean "answer_without_mention"?'),
        ("[channels.general]", '[channels.general] "general" is not an id'),
        ("[channels.dev2]", '"dev2" is not an id'),
        ('[access]\nusers = ["@ada"]', '"@ada" is not an id'),
        ('[access]\nusers = ["U1, U2"]', '"U1, U2" is not an id'),
        ('[access]\nusers = "U1"', "[access.users] Input should be a list"),
        ("[access]\nguests = “yes”", "line 2"),
        ("[access]\nguests =\xa0true", "'guests =\\xa0true'"),
        ("[access]".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(text, problem):
    with pytest.raises(SetupError, match=re.escape(problem)):
        rules(text)


def test_a_named_file_must_exist():
    with pytest.raises(SetupError, match="Check BOT_CONFIG"):
        rules("", bot_config="absent.toml")


def test_a_wildcard_covers_a_server_and_a_closer_table_replaces_only_what_it_speaks_of():
    given = rules(
        """
        [channels.dm]
        tools = ["grafana_get_*"]
        [tools.grafana_update]
        approvers = ["U9"]
        [tools."grafana_get_*"]
        users = ["U2"]
        needs_approval = false
        [tools."grafana_*"]
        roles = ["S1"]
        approvers = ["U8"]
        """,
        bot_disabled_tools="*_delete",
    )
    ben = Person("U2", "slack:T1:U2", "Ben")
    names = ("grafana_update", "grafana_get_panel", "grafana_delete", "git_log")
    assert [name for name in names if given.may_call(name, ADA, HERE)] == ["grafana_update", "git_log"]
    assert [name for name in names if given.may_call(name, ben, HERE)] == ["grafana_get_panel", "git_log"]
    assert [name for name in names if given.may_call(name, ben, DM)] == ["grafana_get_panel"]
    assert [given.tool(name).approvers for name in names] == [("U9",), (), ("U8",), ()]
    with pytest.raises(SetupError, match="needs quotes"):
        rules("[tools.grafana_*]")
