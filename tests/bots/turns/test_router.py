import pytest

from bots.chat import Person, Place
from bots.rules import Rules
from bots.settings import Settings
from bots.turns.commands import Command
from bots.turns.router import Router

PLACE = Place("slack", "slack:T1:C1", "T1", "C1")
COMMANDS = [
    *(Command(name, None, "Runs it") for name in ("show", "on", "settings", "reminders")),
    Command("report", None, "Runs it", who="admins"),
]


@pytest.mark.parametrize(
    ("typed", "user", "meant"),
    [
        ("shwo", "U1", "show"),
        ("Remind", "U1", "reminders"),
        ("setting", "U1", "settings"),
        ("config", "U1", None),
        ("🙂", "U1", None),
        ("reprot", "U1", None),
        ("reprot", "U0ADMIN", "report"),
    ],
)
async def test_a_suggestion_is_a_near_miss_that_the_person_may_run(typed, user, meant):
    router = Router(Rules(Settings(_env_file=None, bot_admins="U0ADMIN")), "/memory", COMMANDS)
    card = await router.run(None, PLACE, Person(user, f"slack:T1:{user}", "Ada"), typed)
    suggestion = f"Did you mean `/memory {meant}`? " if meant else ""
    assert card.text == f"No such command. {suggestion}See `/memory help`."
