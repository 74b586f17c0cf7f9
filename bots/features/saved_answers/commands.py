"""`/memory answers`: lists, removes and exports saved answers, and passes the steps of saving on."""

import csv
import io
import math
from dataclasses import dataclass

from bots import logs
from bots.chat import Button, Card, File
from bots.chat.commands import bare_words
from bots.chat.markdown import as_text
from bots.documents.formulas import without_formulas
from bots.features.saved_answers import records
from bots.features.saved_answers.finder import AnswerFinder
from bots.features.saved_answers.records import ANSWERS, SavedAnswer
from bots.features.saved_answers.saving import STAFF_ONLY, Saving, is_staff_of
from bots.i18n import tr, tr_plural
from bots.rules import NOT_ALLOWED_REPLY
from bots.sessions.forgetting import withdraw_results
from bots.sessions.wiping import wipe_soon
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import Transaction

PAGE_SIZE = 10
CASE_COLUMNS = ("question", "person", "channel", "source", "contains", "never")


@dataclass
class AnswersCommand:
    core: Core
    finder: AnswerFinder
    saving: Saving

    async def run(self, request: Request) -> Card:
        verb, rest = [*request.argument.split(maxsplit=1), "", ""][:2]
        verb = bare_words(verb).rstrip(":")
        if verb in ("question", "answer"):
            return await self.saving.correct(request, verb, rest)
        match verb, *bare_words(rest).split():
            case ["save", *id] if len(id) < 2:
                return await self.saving.start(request, "".join(id))
            case ["approve", id, version]:
                return await self.saving.approve(request, id, version)
            case ["discard", id]:
                return await self.saving.discard(request, id)
            case ["remove", id]:
                return await self._remove(request, id)
        # The steps above check the person against the answer's own channel, as its buttons may be in a DM.
        if not self.core.rules.admits(request.person, request.place):
            return Card(tr(NOT_ALLOWED_REPLY))
        if verb == "export":
            return await self._export(request)
        if not verb or (verb.isdecimal() and len(verb) < 6):
            return await self._list(request, int(verb or 1))
        return Card(
            tr(
                "`{prefix} answers` lists saved answers. You can add a page's number, `remove ID`, `export`, "
                "or in a thread `save`.",
                prefix=self.core.prefix,
            )
        )

    async def _readable(self, request: Request) -> list[SavedAnswer]:
        answers = await self.finder.readable(request.platform, request.place, request.person)
        return sorted(await self.finder.still_standing(answers), key=lambda each: -each.at)

    async def _list(self, request: Request, page: int) -> Card:
        if not (answers := await self._readable(request)):
            return Card(
                tr(
                    "No saved answer can be used here yet. When staff answer in a thread that I handed over, "
                    "I offer to save it."
                )
            )
        pages = math.ceil(len(answers) / PAGE_SIZE)
        page = min(max(page, 1), pages)
        lines = [tr_plural("**{count} saved answer**", "**{count} saved answers**", len(answers))]
        buttons = []
        for each in answers[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]:
            link = tr("[thread]({url})", url=_link(request, each))
            answer = as_text(each.answer[:200] + "…" if len(each.answer) > 200 else each.answer)
            lines.append(f"- `{each.id}` **{as_text(each.question)}** {answer} {link}")
            if self.core.rules.is_staff(request.person, each.place):
                buttons.append(Button(tr("Remove {id}", id=each.id), f"answers remove {each.id}", "danger"))
        if page < pages:
            # Translators: This button shows the next page.
            buttons.append(Button(tr("More"), f"answers {page + 1}", needs_place=True))
        return Card("\n".join(lines), tuple(buttons))

    async def _remove(self, request: Request, id: str) -> Card:
        if not (saved := await self.core.store.atransact(lambda tx: tx.get(ANSWERS, id))):
            return Card(
                tr("No saved answer has that id. `{prefix} answers` lists them.", prefix=self.core.prefix)
            )
        if not await is_staff_of(self.core, request, saved.place):
            return Card(tr(STAFF_ONLY))

        def remove(tx: Transaction) -> None:
            records.remove(tx, ANSWERS, id)
            withdraw_results(tx, saved.sources[0].id)
            wipe_soon(tx, self.core.jobs)

        await self.core.store.atransact(remove)
        logs.audit(request.person.key, saved.place.session, "remove-answer", "done")
        return Card(tr("Removed. I no longer give that answer."))

    async def _export(self, request: Request) -> Card:
        """Each case asks as the person who exports, in the answer's own channel."""
        if not (answers := await self._readable(request)):
            return await self._list(request, 1)
        table = io.StringIO()
        person = _id_as_text("@", request.person.id)
        rows = (
            (each.question, person, _id_as_text("#", _room_of(each)), _link(request, each), "", "")
            for each in answers
        )
        csv.writer(table).writerows([CASE_COLUMNS, *rows])
        text = tr_plural(
            "Here is {count} case for `twiceshy eval`, as a file by DM.",
            "Here are {count} cases for `twiceshy eval`, as a file by DM.",
            len(answers),
        )
        # Without the byte order mark, Excel would not read the file as UTF-8.
        return Card(text, file=File("saved-answers.csv", "\ufeff" + without_formulas(table.getvalue())))


def _room_of(saved: SavedAnswer) -> str:
    return saved.place.thread if saved.place.kind == "private_thread" else saved.place.channel


def _id_as_text(sign: str, id: str) -> str:
    """A spreadsheet would round Discord's ids, which are long numbers, so they are written as mentions."""
    return f"<{sign}{id}>" if id.isdecimal() else id


def _link(request: Request, saved: SavedAnswer) -> str:
    return request.platform.history.link_to(saved.place, saved.place.thread)
