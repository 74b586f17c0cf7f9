"""Runs code with pydantic-monty, in a worker process with no network and at most one read-only folder.

Call it only in the child process of `child.py`. The values, errors and arguments that come out of the sandbox
are copied into the caller's memory, which the sandbox's limits do not cover.
"""

import io
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from bots.documents.chart import Chart, make_chart
from bots.documents.contents import TableFile
from bots.documents.sandbox_gaps import SHIMS, hints_for

if TYPE_CHECKING:
    from pydantic_monty import MontySession, OsHandler

    from bots.documents.saved_table import SavedTable

MAX_OUTPUT_CHARS = 200_000
MAX_VALUE_SIZE = 5_000_000  # A last value whose text would be longer than about this is not shown.
MAX_CHARTS = 4  # in one run
MAX_TABLES = 4
MAX_HOST_CALLS = 10_000  # Opening a file is one such call, and so is saving a thousand rows.
TOO_LARGE_NOTE = "The last value is too large or too unusual to show. Print the part that you need."
READING_CALLS = {"open", "Path.read_text", "Path.read_bytes", "Path.iterdir", "Path.scan", "Path.stat"}
READING_CALLS |= {
    "Path.exists",
    "Path.is_file",
    "Path.is_dir",
    "Path.is_symlink",
    "Path.resolve",
    "Path.absolute",
}
# This runs inside the sandbox, which can pass a list out, but not a range or a dict's keys.
# A table goes out in parts, so that no whole copy of it is made on either side.
BUILT_INS = """
def save_table(name, rows):
    _start_table(name)
    part, is_first = [], True
    for row in rows:
        if is_first and getattr(row, "_fields", None):  # Named tuples have no row for the header.
            part.append(list(row._fields))
        is_first = False
        part.append(row)
        if len(part) == 1000:
            _add_rows(part)
            part = []
    if part:
        _add_rows(part)
    _finish_table()

def chart(kind, x, series, title="", x_label="", y_label="", stacked=False, colors=None):
    if isinstance(series, dict):
        series = {name: list(values) for name, values in series.items()}
    _chart(kind, list(x), series, title, x_label, y_label, stacked, colors)
"""


class SandboxLimits(NamedTuple):
    seconds: float
    megabytes: int


PLAIN_LIMITS = SandboxLimits(seconds=5, megabytes=64)
LIMITS_WITH_FILES = SandboxLimits(seconds=20, megabytes=256)


class DataFolder(NamedTuple):
    """Each file is encrypted, and its name on disk is its index in `names`."""

    path: Path
    key: bytes
    names: list[str]


def nonce_of(number: int) -> bytes:
    """A file's number is a safe nonce, because each run has a new key."""
    return number.to_bytes(12)


class SandboxRequest(NamedTuple):
    code: str
    folder: DataFolder | None
    limits: SandboxLimits


class SandboxResult(NamedTuple):
    text: str  # This is what was printed, followed by the last value or the traceback.
    charts: list[Chart]
    tables: list[TableFile]
    failed: bool = False


class Outputs:
    """What the code asks to have attached."""

    def __init__(self) -> None:
        self.charts: list[Chart] = []
        self.tables: dict[str, TableFile] = {}
        self._table: SavedTable

    def chart(self, *arguments: object) -> None:
        if len(self.charts) == MAX_CHARTS:
            raise ValueError(f"one run can draw {MAX_CHARTS} charts")
        self.charts.append(make_chart(*arguments))

    def start_table(self, name: object) -> None:
        from bots.documents.saved_table import SavedTable

        if len(self.tables) == MAX_TABLES:
            raise ValueError(f"one run can save {MAX_TABLES} tables")
        self._table = SavedTable(name)

    def add_rows(self, rows: list[Any]) -> None:
        self._table.add(rows)

    def finish_table(self) -> None:
        file = self._table.finish()
        self.tables[file.name] = file


def execute(run: SandboxRequest) -> SandboxResult:
    from pydantic_monty import (
        Monty,
        MontyError,
        MontyRuntimeError,
        MontySyntaxError,
        ResourceLimits,
    )

    printed = io.StringIO()
    outputs = Outputs()

    def collect(stream: str, text: str) -> None:
        printed.write(text[: MAX_OUTPUT_CHARS + 1 - printed.tell()])

    folder, (seconds, megabytes) = run.folder, run.limits
    limits = ResourceLimits(
        max_feed_duration_secs=seconds,
        max_total_sleep_secs=seconds,
        max_memory=megabytes * 2**20,
        max_suspensions=MAX_HOST_CALLS,
    )
    try:
        with (
            Monty(max_processes=1, request_timeout=LIMITS_WITH_FILES.seconds + 5) as pool,
            pool.checkout(limits=limits) as session,
        ):
            session.feed_run(BUILT_INS + SHIMS)
            value = session.feed_run(
                run.code,
                print_callback=collect,
                external_lookup={
                    "_chart": outputs.chart,
                    "_start_table": outputs.start_table,
                    "_add_rows": outputs.add_rows,
                    "_finish_table": outputs.finish_table,
                },
                cwd="/data" if folder else None,
                os=_file_system(folder) if folder else None,
            )
            shown = "" if value is None else _value_as_text(session, value)
    except MontyError as error:
        problem = error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
        hint = hints_for(problem)
        if "/data" in problem and not folder:
            hint = "This conversation has no files that you can open."
        return SandboxResult(_join(printed.getvalue(), problem, hint), [], [], failed=True)
    return SandboxResult(_join(printed.getvalue(), shown), outputs.charts, list(outputs.tables.values()))


def _file_system(folder: DataFolder) -> "OsHandler":
    """Serves the files read-only under /data. No path from the sandbox reaches the real disk."""
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from pydantic_monty import NOT_HANDLED, CallbackFile, OSAccess

    def read(path: PurePosixPath) -> bytes:
        number = folder.names.index(path.name)
        return AESGCM(folder.key).decrypt(nonce_of(number), (folder.path / str(number)).read_bytes(), None)

    def refuse(*_: object) -> None:
        raise PermissionError("the files are read-only")

    files = OSAccess([CallbackFile(f"/data/{name}", read, refuse) for name in folder.names])

    def handle(*, name: Any, args: tuple[Any, ...], **more: Any) -> object:
        if name == "open" and args[1] not in ("r", "rb"):
            refuse()
        return files(name=name, args=args, **more) if name in READING_CALLS else NOT_HANDLED

    return handle


def _value_as_text(session: "MontySession", value: object) -> str:
    """Calls `str` inside the sandbox, because the classes that the code defines exist only there."""
    from pydantic_monty import MontyError

    if isinstance(value, str):
        return value
    if _is_too_large(value):
        return TOO_LARGE_NOTE
    try:
        return str(session.feed_run(f"str(value)[:{MAX_OUTPUT_CHARS + 1}]", inputs={"value": value}))
    except MontyError:
        return TOO_LARGE_NOTE


def _is_too_large(value: object) -> bool:
    """Counts every repeat of a shared part, since passing the value back into the sandbox copies each."""
    room, waiting = MAX_VALUE_SIZE, [value]
    while waiting and room >= 0:
        part = waiting.pop()
        if isinstance(part, str | bytes):
            room -= len(part)
        elif isinstance(part, dict | list | tuple | set | frozenset):
            room -= 5 * len(part)
            waiting += part.items() if isinstance(part, dict) else part
    return room < 0


def _join(*parts: str) -> str:
    cut = (
        part if len(part) <= MAX_OUTPUT_CHARS else part[:MAX_OUTPUT_CHARS] + "\n[… output truncated]"
        for part in parts
    )
    return "\n".join(part.removesuffix("\n") for part in cut if part)
