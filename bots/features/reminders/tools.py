"""Tools that set, list and cancel reminders and recurring tasks."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from cronsim import CronSimError
from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, tool

from bots import clock
from bots.features.reminders.arguments import ScheduleArguments, StrictArguments, with_times, zone_name
from bots.features.reminders.records import REMINDERS, Reminder, visible_reminders
from bots.features.reminders.schedule import local_time
from bots.i18n import speaking, translatable
from bots.i18n.languages import ENGLISH
from bots.jobs.queue import JobQueue
from bots.tools.context import ToolContext
from memory.store import Bucket, Store, Transaction

MAX_REMINDERS = 25  # The limit is for one person.
MAX_TASK_CHARACTERS = 1000
RECEIPT_SECONDS = 7 * clock.DAY

# Each call's result is stored, so that a call that is repeated after a crash sets no second reminder.
CALL_RECEIPTS = Bucket("scheduled", str)


class RemindersArguments(StrictArguments):
    cancel_id: str = ""


def schedule_tools(
    store: Store, jobs: JobQueue, guard: Callable[[Transaction, ToolContext], object]
) -> list[BaseTool]:
    @tool(args_schema=ScheduleArguments)
    async def schedule(runtime: ToolRuntime[ToolContext], **arguments: object) -> str:
        """Set a reminder or task: in_minutes or at (local ISO time). Repeat by every ("2 weeks") or cron."""
        turn, asked = runtime.context, ScheduleArguments.model_validate(arguments)
        call = hashlib.sha256(repr((turn.scope.turn, asked)).encode()).hexdigest()
        if answer := await store.atransact(lambda tx: tx.get(CALL_RECEIPTS, call)):
            return answer
        task = asked.task.strip()
        if not 0 < len(task) <= MAX_TASK_CHARACTERS:
            return f"Not set: the task needs 1 to {MAX_TASK_CHARACTERS} characters."
        # The person's URLs are kept, so that the task can fetch them without approval.
        urls = " ".join(re.findall(r"https?://\S+", " ".join(message.text for message in turn.messages)))
        made_by = replace(turn.messages[-1], text=urls, attachments=())
        at_top = asked.top_level and await _has_top_level(turn)
        try:
            zone = await asyncio.to_thread(zone_name, asked.timezone, turn.timezone)
            untimed = Reminder(call[:6], made_by, task, zone, next_at=0, top_level=at_top, ping=asked.ping)
            reminder = await asyncio.to_thread(with_times, untimed, asked, clock.now())
        except (ValueError, KeyError, OSError, OverflowError, CronSimError) as problem:
            return f"Not set: {problem}"

        def add(tx: Transaction) -> str:
            guard(tx, turn)
            # `tx.read` detects no conflicts, so concurrent calls all write this record to force one.
            tx.get(CALL_RECEIPTS, turn.person.key)
            tx.put(CALL_RECEIPTS, turn.person.key, call, expires=clock.now() + 60)
            if len(tx.read(REMINDERS.of(turn.person.key))) >= MAX_REMINDERS:
                return f"Not set: a person can have {MAX_REMINDERS} reminders. Cancel one first."
            reminder.save(tx, jobs)
            answer = _confirmation(reminder)
            if asked.top_level and not at_top:
                answer += " It will be posted in this conversation, which has no top level."
            elif turn.place.kind != "dm":
                answer += " It will be posted here, where others can read it. For a DM, ask in the DM."
            tx.put(CALL_RECEIPTS, call, answer, expires=clock.now() + RECEIPT_SECONDS)
            return answer

        return await store.atransact(add)

    @tool(args_schema=RemindersArguments)
    async def reminders(runtime: ToolRuntime[ToolContext], cancel_id: str = "") -> str:
        """List the speaker's reminders, or cancel one."""
        turn = runtime.context

        def list_or_cancel(tx: Transaction) -> str:
            theirs = visible_reminders(tx, turn.person, turn.place)
            if reminder := theirs.get(cancel_id.strip().lower()):
                reminder.cancel(tx, jobs)
                return "Cancelled."
            listed = "\n".join(
                f"{each.id}: {each.task} ({each.when_in_english()})" for each in theirs.values()
            )
            return ("No such id. " if cancel_id else "") + (listed or "They have none here.")

        return await store.atransact(list_or_cancel)

    shared = {
        "safe_to_repeat": True,
        "depends_on": "both",
        "offered": lambda turn: not turn.is_automatic,
        "needs_approval": _needs_approval,
    }
    schedule.metadata = shared | {
        "read_only": False,
        "progress": translatable("Setting a reminder"),
        "confirmation": lambda result: translatable("Reminder set.") if result.startswith("Set,") else "",
    }
    reminders.metadata = shared | {
        "progress": translatable("Looking up your reminders"),
        "confirmation": lambda result: translatable("Reminder cancelled.") if result == "Cancelled." else "",
    }
    return [schedule, reminders]


async def _has_top_level(turn: ToolContext) -> bool:
    if turn.place.kind != "channel":
        return False
    return not (await turn.platform.access.describe(turn.place)).is_forum


def _needs_approval(arguments: Mapping[str, object], turn: ToolContext) -> bool:
    """A change needs the person's approval if a page or a bystander may have prompted it."""
    changes = "task" in arguments or bool(arguments.get("cancel_id"))
    harmless = ("schedule", "reminders", "current_time", "run_python")
    return changes and turn.may_be_steered(arguments.get("task"), harmless)


def _confirmation(reminder: Reminder) -> str:
    """Tells the model the first time, how it repeats and when it ends, so that it can tell the person."""
    first = local_time(reminder.next_at, reminder.timezone)
    if not reminder.repeats:
        return f"Set, with id {reminder.id}: {first}, once."
    with speaking(ENGLISH):
        repeat = reminder.repeat_in_words()
    end = f"Ends: {local_time(reminder.until, reminder.timezone)}" if reminder.until else "It has no end"
    mention = "does not mention" if reminder.is_digest else "mentions"
    return f"Set, with id {reminder.id}. First: {first}. Repeats: {repeat}. {end}. It {mention} its owner."
