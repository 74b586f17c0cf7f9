import asyncio
import time
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bots import clock
from bots.chat import Message
from bots.features.reminders import tools as module
from bots.features.reminders.firing import ReminderFiring
from bots.features.reminders.records import REMINDERS
from bots.features.reminders.schedule import cron_in_words, next_time
from bots.i18n import speaking
from bots.jobs.queue import JobQueue
from bots.jobs.scheduler import Scheduler
from bots.rules import Rules
from bots.sessions.inbox import INBOX
from bots.sessions.session import SESSIONS, Session
from bots.settings import Settings
from tests.doubles.stub_platform import StubPlatform


@pytest.mark.parametrize(
    ("cron", "zone", "after", "expected"),
    [
        ("0 9 * * 1-5", "America/New_York", "2027-03-12 09:00-05:00", ["03-15 09:00-0400"]),
        ("0 9 * * *", "Europe/Berlin", "2027-10-30 09:00+02:00", ["10-31 09:00+0100"]),
        ("30 2 * * *", "Europe/Berlin", "2027-03-27 02:30+01:00", ["03-28 03:00+0200", "03-29 02:30+0200"]),
        ("30 2 * * *", "Europe/Berlin", "2027-10-30 02:30+02:00", ["10-31 02:30+0200", "11-01 02:30+0100"]),
        ("30 2 * * *", "Europe/Berlin", "2027-10-31 02:10+01:00", ["11-01 02:30+0100"]),
        ("0 * * * *", "Europe/Berlin", "2027-10-31 02:00+02:00", ["10-31 02:00+0100", "10-31 03:00+0100"]),
        ("*/20 * * * *", "Europe/Berlin", "2027-10-31 02:10+01:00", ["10-31 02:20+0100"]),
        ("0 9 * * *", "Australia/Lord_Howe", "2027-10-02 09:00+10:30", ["10-03 09:00+1100"]),
    ],
)
def test_a_task_follows_the_wall_clock_across_daylight_saving(cron, zone, after, expected):
    at = datetime.fromisoformat(after).timestamp()
    for moment in expected:
        at = next_time(cron, zone, at)
        assert f"{datetime.fromtimestamp(at, ZoneInfo(zone)):%m-%d %H:%M%z}" == moment


@pytest.fixture
def schedule(store, context):
    context.messages = (Message("1", context.place, context.person, "remind me", time.time()),)
    return module.schedule_tools(store, JobQueue(), lambda tx, turn: None)[0]


@pytest.fixture
def stored(store, context):
    return lambda: list(store.transact(lambda tx: tx.read(REMINDERS.of(context.person.key))).values())


async def test_a_time_is_the_speakers_own_unless_a_zone_is_named(call, schedule, stored):
    day = f"{datetime.now().year + 1}-07-01"
    await call(schedule, task="a", at=f"{day} 09:00")
    await call(schedule, task="b", at=f"{day}T09:00", timezone="Europe/Lisbon")
    times = {each.task: time.strftime("%H:%M", time.gmtime(each.next_at)) for each in stored()}
    assert times == {"a": "00:00", "b": "08:00"}


async def test_a_wrong_request_sets_nothing_and_says_why(call, schedule, stored):
    for arguments, problem in [
        ({}, "exactly one"),
        ({"in_minutes": 5, "at": "2029-01-01 09:00"}, "exactly one"),
        ({"in_minutes": -5}, "next ten years"),
        ({"at": "2020-01-01 09:00"}, "next ten years"),
        ({"at": "tomorrow"}, "a real day and time"),
        ({"at": "2029-02-30 09:00"}, "a real day and time"),
        ({"at": "2029-02-03"}, "Ask the person"),
        ({"at": "20290203", "every": "2 weeks"}, "Ask the person"),
        ({"every": "2 days"}, "first day and time"),
        ({"every": "0 days", "in_minutes": 5}, "a number of"),
        ({"every": "other Tuesday", "in_minutes": 5}, "a number of"),
        ({"every": "99 years", "in_minutes": 5}, "ten years"),
        ({"every": "day", "cron": "0 9 * * *"}, "either"),
        ({"cron": "0 9 */14 * *"}, "evenly"),
        ({"cron": "0 9 * * 2/2"}, "evenly"),
        ({"cron": "*/45 * * * *"}, "evenly"),
        ({"cron": "0-59/45 * * * *"}, "evenly"),
        ({"cron": "0 0-23/5 * * *"}, "evenly"),
        ({"cron": "0 9 2-30/14 * *"}, "evenly"),
        ({"cron": "0 9 31 * *"}, "would skip"),
        ({"at": "2029-02-03+01:00"}, "Ask the person"),
        ({"at": "2029-02-03T09:00+01:00", "cron": "0 9 * * *"}, "whose clock"),
        ({"at": "2029-02-03T09:00-05:00", "every": "week"}, "whose clock"),
        ({"cron": "0 9 8-14 * 2"}, "2#2"),
        ({"cron": "0 9 * * *", "until": "2020-01-01"}, "before the first"),
        ({"cron": "0 9 * * *", "until": "Friday"}, "until must"),
        ({"cron": "0 9 * * *", "count": -1}, "count must"),
        ({"in_minutes": 5, "count": 3}, "need a repeat"),
        ({"in_minutes": 5, "timezone": "EST"}, "time zone"),
        ({"in_minutes": 5, "timezone": "Etc/GMT+2"}, "time zone"),
        ({"at": "2029-07-01T09:00-05:00", "timezone": "America/New_York"}, "another offset"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "0 25 * * *"}, "hour"),
        ({"in_minutes": 5, "timezone": "Mars/Base"}, "time zone"),
        ({"in_minutes": 5, "task": " "}, "characters"),
    ]:
        answer = (await call(schedule, **{"task": "a"} | arguments)).content
        assert answer.startswith("Not set") and problem in answer
    assert stored() == []


async def test_an_unknown_argument_is_refused(call, schedule, stored):
    answer = await call(schedule, task="a", cron="0 9 * * *", ends="2029-01-01", unused=None)
    assert answer.status == "error" and "ends: Extra inputs" in answer.content and stored() == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"at": "2027-03-16 09:00", "every": "2 Weeks", "count": 3}, "03-16 09:00, 03-30 09:00, 04-13 09:00"),
        ({"at": "2027-02-23 09:00", "every": "14 days", "until": "2027-03-23"}, "03-09 09:00, 03-23 09:00"),
        ({"at": "2027-03-31 09:00", "every": "month", "count": 3}, "03-31 09:00, 04-30 09:00, 05-31 09:00"),
        ({"at": "2027-03-28 02:30", "every": "day", "count": 2}, "03-28 03:30, 03-29 02:30"),
        ({"at": "2027-10-31 02:30", "every": "day", "count": 2}, "10-31 02:30, 11-01 02:30"),
        ({"at": "2027-03-27T09:00+01:00", "every": "day", "count": 2}, "03-27 09:00, 03-28 09:00"),
        ({"at": "2027-03-28 01:00", "every": "90 minutes", "count": 2}, "03-28 01:00, 03-28 03:30"),
        ({"at": "2027-03-02T09:00Z", "every": "Hourly", "count": 2}, "03-02 10:00, 03-02 11:00"),
        ({"cron": "0 9 ? * MON", "until": "2027-03-15+01:00"}, "03-08 09:00, 03-15 09:00"),
        ({"cron": "0 9-17/5 * * *", "count": 2}, "03-01 14:00, 03-02 09:00"),
        ({"every": "5 hours", "count": 2}, "03-01 17:00, 03-01 22:00"),
        ({"cron": "0 9 * * *", "until": "2027-03-03"}, "03-02 09:00, 03-03 09:00"),
        ({"cron": "0 9 * * *", "until": "2027-03-03 09:00", "count": 5}, "03-02 09:00, 03-03 09:00"),
        ({"cron": "0 9 * * 1-5", "at": "2027-03-12", "count": 2}, "03-12 09:00, 03-15 09:00"),
        ({"cron": "0 9 * * 2#2", "count": 2}, "03-09 09:00, 04-13 09:00"),
        ({"cron": "0 9 * * *", "count": 1, "timezone": "utc+5:30"}, "03-02 04:30"),
        ({"at": "2027-07-01 09:00", "timezone": "new york"}, "07-01 15:00"),
    ],
)
async def test_it_fires_at_these_times_and_no_others(
    call, schedule, stored, context, monkeypatch, arguments, expected
):
    context.timezone, berlin = "Europe/Berlin", ZoneInfo("Europe/Berlin")
    monkeypatch.setattr(clock, "now", datetime(2027, 3, 1, 12, tzinfo=berlin).timestamp)
    await call(schedule, task="a", **arguments)
    (reminder,) = stored()
    times = [reminder.next_at]
    while len(times) < 9 and (at := reminder.time_after(times[-1])):
        times.append(at)
    assert ", ".join(f"{datetime.fromtimestamp(at, berlin):%m-%d %H:%M}" for at in times) == expected


async def test_the_answer_names_the_first_time_the_repeat_and_the_end(call, schedule, monkeypatch):
    monkeypatch.setattr(clock, "now", datetime(2027, 3, 1).timestamp)
    answer = await call(schedule, task="a", at="2027-03-09 09:00", every="2 weeks", count=5)
    assert (
        "First: Tue 2027-03-09 09:00 Asia/Tokyo. Repeats: Every 2 weeks. "
        "Ends: Tue 2027-05-04 09:00 Asia/Tokyo."
    ) in answer.content
    assert "It has no end" in (await call(schedule, task="b", cron="0 9 * * *")).content


async def test_a_task_stored_without_the_later_fields_repeats_as_before(call, schedule, stored):
    await call(schedule, task="a", cron="0 9 * * *")
    text = REMINDERS.codec.dump_json(stored()[0], exclude={"interval", "until", "ping"})
    old = REMINDERS.codec.validate_json(text)
    assert old.time_after(old.next_at) == old.next_at + 86_400
    assert not old.is_digest and replace(old, top_level=True).is_digest


async def test_calls_side_by_side_keep_to_the_limit(call, schedule, stored, monkeypatch):
    monkeypatch.setattr(module, "MAX_REMINDERS", 3)
    await asyncio.gather(*(call(schedule, task=f"task {n}", in_minutes=5) for n in range(8)))
    assert len(stored()) == 3


async def test_a_cut_off_call_can_be_repeated_even_after_it_has_fired(call, schedule, stored, store, context):
    answers = [(await call(schedule, task="tea", in_minutes=5)).content for _ in range(2)]
    (reminder,) = stored()
    store.transact(lambda tx: reminder.cancel(tx, JobQueue()))
    answers.append((await call(schedule, task="tea", in_minutes=5)).content)
    assert schedule.metadata["safe_to_repeat"] and len(set(answers)) == 1 and stored() == []

    context.scope = replace(context.scope, turn="later")
    await call(schedule, task="tea", in_minutes=5)
    assert len(stored()) == 1


async def test_many_workers_fire_it_once_with_the_owners_roles_of_now(call, schedule, stored, store, context):
    await call(schedule, task="tea", cron="0 9 * * *")
    reminder, jobs, looked_up = replace(stored()[0], next_at=time.time() - 1), JobQueue(), []
    store.transact(lambda tx: tx.put(SESSIONS, context.place.session, Session(context.place, 0, 0)))
    store.transact(lambda tx: reminder.save(tx, jobs))

    async def look_up(self, place, person):
        looked_up.append(person)
        return place, replace(person, roles=("S2",))

    firing = ReminderFiring(
        store,
        jobs,
        Rules(Settings()),
        {"slack": type("Slack", (StubPlatform,), {"look_up": look_up})()},
        per_minute=0,
    )
    workers = [Scheduler(store, jobs, ["slack"], {"reminder": firing.fire}) for _ in range(8)]
    for worker in workers:
        worker.start(reminder.job)
    await asyncio.gather(*(worker.stop(grace=60) for worker in workers))
    (entry,) = store.transact(lambda tx: tx.read(INBOX.of(context.place.session))).values()
    assert (entry.task, entry.message.author.roles, len(looked_up)) == ("tea", ("S2",), 1)
    assert stored()[0].next_at > time.time()


@pytest.mark.parametrize(
    ("cron", "shown", "left_out"),
    [
        ("30 9 * * MON,5", ("09:30", "Montag und Freitag"), "Dienstag"),
        ("0 18 * * *", ("18:00",), "Montag"),
        ("0 9 1 * *", ("0 9 1 * *",), "09:00"),
        ("0 9 * * 1#2", ("0 9 * * 1#2",), "Montag"),
    ],
)
def test_a_cron_schedule_in_another_language_is_put_in_words_only_if_it_is_weekly(cron, shown, left_out):
    with speaking("de"):
        words = cron_in_words(cron)
    assert all(each in words for each in shown) and left_out not in words
