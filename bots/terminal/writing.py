"""What the terminal shows: streamed Markdown for a person, plain lines for a pipe."""

import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from markdown_it import MarkdownIt
from rich.console import Console
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import SegmentLines
from rich.text import Text

from bots.chat import Button, Card, File, Message, Person, Place
from bots.chat.messages import has_stop
from bots.i18n import tr

# Controls could move the cursor or set the clipboard, and direction overrides could disguise a command.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


class TerminalWriter:
    edit_interval = 0.08

    def __init__(self, is_interactive: bool) -> None:
        self._is_interactive = is_interactive
        self._console = Console()
        self._live: Live | None = None  # set while a person waits for a turn
        self._draft = ""
        self._printed: dict[str, str] = {}

    @contextmanager
    def showing_drafts(self) -> Iterator[None]:
        try:
            with Live(console=self._console, auto_refresh=False, transient=True) as self._live:
                yield
        finally:
            self._live, self._draft = None, ""

    def render(self, markdown: str) -> list[str]:
        return [markdown] if markdown.strip() else []

    def may_stream(self, place: Place) -> bool:
        return self._live is not None

    async def show_typing(self, to: Message) -> bool:
        if self._live and not self._draft:
            self._live.update(Text("Thinking… (Ctrl-C stops)", style="dim"), refresh=True)
        return True

    async def post(
        self,
        to: Message,
        part: str,
        buttons: Sequence[Button],
        key: str,
        tried_since: float | None,
        mentions: Sequence[str] = (),
    ) -> str:
        if tried_since is None:
            self._printed.pop(key, None)
        await self.edit(to.place, key, part, buttons)
        return key

    async def edit(self, place: Place, handle: str, part: str, buttons: Sequence[Button]) -> None:
        if has_stop(buttons):
            self._show_draft(part)
            return
        self._show_draft("")
        if buttons or self._printed.get(handle) != part:
            self._printed[handle] = part
            self._print(part, _button_hints(buttons))

    async def delete(self, place: Place, handle: str) -> None:
        self._show_draft("")

    async def upload(self, to: Message, file: File) -> None:
        # The model chose the name. The prefix stops it from creating a settings file such as `.env`.
        self._print("", [_save_file(f"attachment-{file.name}", file)])

    async def whisper(self, place: Place, person: Person, card: Card) -> None:
        self.show_card(card)

    async def send_dm(self, person: Person, card: Card) -> None:
        self.show_card(card)

    def show_card(self, card: Card) -> None:
        saved = [_save_file(card.file.name, card.file)] if card.file else []
        self._print(card.text, _button_hints(card.buttons) + saved)

    def _show_draft(self, text: str) -> None:
        if self._live:
            self._draft = text
            # Only the end of the draft is shown, because lines that have scrolled away cannot be redrawn.
            lines = self._console.render_lines(_to_markdown(text), pad=False)
            tail = lines[-max(self._console.height - 2, 1) :]
            self._live.update(SegmentLines(tail, new_lines=True), refresh=True)

    def _print(self, text: str, notes: Sequence[str]) -> None:
        hints = [UNPRINTABLE.sub("", note) for note in notes]
        if self._is_interactive:
            self._console.print(_to_markdown(text), *(Text(hint, style="cyan") for hint in hints), sep="\n")
            self._console.print()
        else:
            lines = filter(None, [UNPRINTABLE.sub("", text), *hints])
            sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
            sys.stdout.buffer.flush()


def _to_markdown(text: str) -> Markdown:
    """Parse Markdown as chat does. Rich's own parser joins lines and drops anything like <html>."""
    markdown = Markdown("", hyperlinks=False)
    markdown.parsed = PARSER.parse(UNPRINTABLE.sub("", text))
    for token in (child for block in markdown.parsed for child in block.children or ()):
        token.content = UNPRINTABLE.sub("", token.content)  # An entity can also encode a control character.
        if token.type == "softbreak":
            token.type = "hardbreak"
    return markdown


def _button_hints(buttons: Sequence[Button]) -> list[str]:
    return [f"{button.label}: /memory {button.command}" for button in buttons]


def _save_file(name: str, file: File) -> str:
    """Write a new, private file in the current directory, and say how that went."""
    wanted = Path(re.sub(r"[^\w.-]", "_", name))
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    path = next(path for path in itertools.chain([wanted], numbered) if not os.path.lexists(path))
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as output:
            output.write(file.to_bytes())
    except OSError as error:
        return tr("Could not save {path}: {reason}.", path=path.absolute(), reason=error.strerror)
    return tr("Saved {path}", path=path.absolute())
