"""The app's Home tab. It shows the answers of some commands, as if the person had run them in their DM."""

import asyncio
import logging
from weakref import WeakValueDictionary

from slack_bolt.async_app import AsyncAck

from bots.chat import Card, Intake, PlatformRefused, PlatformUnavailable
from bots.chat.tasks import Tasks
from bots.slack import mrkdwn
from bots.slack.api import Api, Json
from bots.slack.directory import Directory
from bots.slack.layout import actions_block, text_block, with_names
from bots.slack.look_up import or_else

log = logging.getLogger(__name__)

BLOCK_ID_PREFIX = "home-"
MAX_BLOCKS = 100


class SlackHome:
    """The tab is drawn in a task, because Slack must get its acknowledgement within 3 seconds."""

    def __init__(self, api: Api, directory: Directory, intake: Intake) -> None:
        self._api, self._directory, self._intake = api, directory, intake
        self._tasks = Tasks()
        self._user_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def close(self) -> None:
        await self._tasks.cancel()

    def on_opened(self, event: Json) -> None:
        if event.get("tab") == "home":  # Slack sends the same event for the Messages tab.
            self._tasks.start(self._refresh(event["user"], event["channel"]))

    async def on_press(self, ack: AsyncAck, body: Json, action: Json) -> None:
        # A press in a view names no channel, so the view itself keeps the id of the person's DM.
        self._tasks.start(
            self._refresh(body["user"]["id"], body["view"]["private_metadata"], action["value"])
        )
        await ack()

    async def _refresh(self, user: str, dm: str, pressed: str = "") -> None:
        # Without the lock, a slow refresh could put back what a later press has removed.
        async with self._user_locks.setdefault(user, asyncio.Lock()):
            try:
                await self._publish(user, dm, pressed)
            except (PlatformRefused, PlatformUnavailable) as error:
                log.warning("The Home tab of %s was not refreshed: %s", user, error)
            except Exception:
                log.exception("The Home tab of %s failed", user)

    async def _publish(self, user: str, dm: str, pressed: str) -> None:
        users = self._directory.users
        person = await or_else(users.person(user), users.sketch(user))
        place = self._directory.place(dm, "", person.standing == "outsider")
        blocks: list[Json] = []
        for number, card in enumerate(await self._intake.home(place, person, pressed)):
            divider = [{"type": "divider"}] if blocks else []
            blocks += [*divider, *await self._blocks(card, f"{BLOCK_ID_PREFIX}{number}")]
        view = {"type": "home", "blocks": blocks[:MAX_BLOCKS], "private_metadata": dm}
        await self._api.call("views.publish", user_id=user, view=view)

    async def _blocks(self, card: Card, block_id: str) -> list[Json]:
        blocks = [text_block(await with_names(part, self._directory)) for part in mrkdwn.render(card.text)]
        return [*blocks, actions_block(card.buttons, block_id)] if card.buttons else blocks
