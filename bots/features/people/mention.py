"""Notifies a person whom the asker named. Code decides who that can be; the model only picks among them."""

import re
from typing import cast

from langchain.tools import BaseTool, ToolRuntime, tool
from pydantic import BaseModel

from bots.agent.context import TurnContext
from bots.features.people.notified import Notified, within_cap
from bots.i18n import translatable
from bots.tools.context import ToolContext
from memory.history import label_speakers
from memory.store import Store

MAX_AN_HOUR = 10  # The limit is for one asker.


class MentionArguments(BaseModel):
    name: str


def named_people(context: ToolContext) -> dict[str, str]:
    """Returns names by id, for the people whom the asker mentioned and the participants whom they named."""
    turn = cast(TurnContext, context)
    if turn.place.kind == "dm" or turn.person.standing == "bot":
        return {}
    words = " ".join(message.text for message in turn.messages)
    talk = [
        *(said for each in turn.history.values() for said in each.said),
        *label_speakers([entry.to_said() for entry in turn.entries], turn.speakers),
    ]
    present = {said.person.rpartition(":")[2]: said.name for said in talk if not said.by_bot and said.name}
    present.pop(turn.person.id, None)
    called = {key: name for key, name in present.items() if _has_word(words, name.split()[0])}
    prefix = turn.person.key.removesuffix(turn.person.id)
    mentioned = {key: name for message in turn.messages for key, name in message.mentions}
    return called | {key: turn.speakers.label(prefix + key, name) for key, name in mentioned.items()}


def mention_tool(store: Store) -> BaseTool:
    @tool(args_schema=MentionArguments, response_format="content_and_artifact")
    async def mention(name: str, runtime: ToolRuntime[ToolContext]) -> tuple[str, dict[str, object]]:
        """Have your answer notify a person whom the speaker asked you to tell."""
        turn, wanted = runtime.context, name.strip().lstrip("@").casefold()
        people = named_people(turn)
        found = [key for key, known in people.items() if wanted in (known.casefold(), key.casefold())]
        # If two people have this name, the one whom the asker @mentioned is chosen.
        picked = [key for each in turn.messages for key, known in each.mentions if known.casefold() == wanted]
        partial_matches = [key for key, known in people.items() if wanted and _has_word(known, wanted)]
        found = list(dict.fromkeys(picked or found or partial_matches))
        if len(found) != 1:
            return f"Nobody was notified. You can mention only: {', '.join(people.values())}.", {}
        cause = f"{turn.scope.turn} {found[0]}"
        if not await store.atransact(lambda tx: within_cap(tx, turn.person.key, cause, MAX_AN_HOUR)):
            return f"Nobody was notified: one person can have {MAX_AN_HOUR} people mentioned an hour.", {}
        return f"Your answer will notify {people[found[0]]}.", Notified(mentions=found).artifact()

    mention.metadata = {
        "safe_to_repeat": True,
        "progress": translatable("Finding whom to mention"),
        "confirmation": "",  # The reply shows the mention itself.
        "offered": lambda context: bool(named_people(context)),
    }
    return mention


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9]){re.escape(word.casefold())}(?![a-z0-9])", text.casefold()))
