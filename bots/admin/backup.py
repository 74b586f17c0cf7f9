"""A backup is JSON lines: a header, then one record a line. It is the same for SQLite and Redis."""

import math
import os
import tempfile
from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, TypeAdapter

from bots import clock
from bots.sessions.gaps import RESTORED_AT_KEY, WATCHES
from bots.settings import Settings, SetupError
from bots.storage import holds_data, single_bot_lock
from memory.store import FORMAT_VERSION, META, Record, Store
from memory.store.base import Address
from memory.store.damage import as_damaged, is_json
from memory.store.keyring import Keyring
from memory.store.migrations import migrate

RECORD_CODEC = TypeAdapter(Record)
COUNT_DIGITS = 20
STOP_FIRST = "Stop the bot before a restore."


class BackupHeader(BaseModel):
    twiceshy_backup: int  # This is the store's format number.
    records: int
    keyring: str | None = None  # The backup has its own keyring, locked with BOT_ENCRYPTION_KEY.


def backup(store: Store, path: Path, key: str = "") -> str:
    if store.is_encrypted and not key:
        raise ValueError("the backup of an encrypted store needs a key")
    database = {Path(store.location + suffix).resolve() for suffix in ("", "-wal", "-shm")}
    if path.is_dir() or path.resolve() in database:
        raise SetupError(f"{path} is a folder or the database itself. Give a file's name.")
    if path.is_file() and path.stat().st_size and not holds_data(store):
        raise SetupError(
            f"{store.location} holds nothing, so {path} was not replaced. Check BOT_DATA_DIR and REDIS_URL."
        )
    try:
        # A private draft is written and then renamed, so half a backup never replaces a whole one.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                count = _write_backup(file, store.dump_json(), key)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    care = "Only today's BOT_ENCRYPTION_KEY opens it" if key else "It holds people's private messages"
    return f"Wrote {count} records to {path}. {care}: keep {'that' if key else 'it'} safe."


def _write_backup(file: BinaryIO, records: Iterable[Record], key: str) -> int:
    keyring = Keyring() if key else None
    header = BackupHeader(twiceshy_backup=FORMAT_VERSION, records=0, keyring=keyring and keyring.lock(key))
    # The count is known only at the end, so room is left for it.
    file.write(b" " * (len(header.model_dump_json(exclude_none=True)) + COUNT_DIGITS) + b"\n")
    for record in records:
        if keyring:
            record = record._replace(value=keyring.encrypt(record[:2], record.value or ""))
        file.write(RECORD_CODEC.dump_json(record) + b"\n")
        header.records += 1
    file.seek(0)
    file.write(header.model_dump_json(exclude_none=True).encode())
    return header.records


def restore(settings: Settings, store: Store, path: Path, *, replace: bool) -> str:
    """Load a backup in one commit, so that a restore that is cut off changes nothing."""
    with closing(_lines(path)) as lines:
        reader = BackupReader(path, lines, settings)
        with single_bot_lock(settings, STOP_FIRST) if store.is_embedded else nullcontext():
            is_used = holds_data(store)
            if is_used and not replace:
                raise SetupError(
                    f"{store.location} already holds data. Back it up, then add --replace to discard it."
                )
            store.replace_all(reader.records(may_be_damaged=not is_used))
            for address in reader.damaged:
                store.get_json(*address)  # The store sets a record aside when it cannot read it.
            migrate(store)
            delete_search_index(settings)
            store.scrub()  # This wipes the discarded data from the files.
    return (
        f"Restored {reader.header.records} records into {store.location}. If this was a move, delete the old "
        "store and the backup: an erase reaches neither."
    )


def delete_search_index(settings: Settings) -> None:
    """Delete the index. The bot builds it again, from the present data and with the present key."""
    for file in settings.bot_data_dir.glob("search.db*"):
        file.unlink(missing_ok=True)


def _lines(path: Path) -> Generator[bytes, None, None]:
    try:
        with path.open("rb") as file:
            yield from filter(bytes.strip, (line.removeprefix(BOM_UTF8) for line in file))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


class BackupReader:
    """Reads one record at a time, so that a restore needs little memory."""

    def __init__(self, path: Path, lines: Iterator[bytes], settings: Settings) -> None:
        self._path, self._lines = path, lines
        try:
            self.header = BackupHeader.model_validate_json(next(lines, b"").decode())
            if self.header.twiceshy_backup > FORMAT_VERSION:
                raise SetupError(
                    f"{path} was written by a newer release. Nothing was changed. Upgrade twiceshy."
                )
            self._keyring = (
                _unlock_keyring(self.header.keyring, path, settings) if self.header.keyring else None
            )
        except UnicodeDecodeError:
            raise SetupError(f"{path} is not UTF-8 text, as a backup is. Nothing was changed.") from None
        except ValueError:
            raise SetupError(
                f"{path} is damaged, or not from `twiceshy memory backup`. Nothing was changed."
            ) from None
        self.damaged: list[Address] = []

    def records(self, *, may_be_damaged: bool) -> Iterator[Record]:
        """Yield what the store is to hold. `SetupError` can come at any point, even after the last record."""
        count, has_listened = 0, False
        for count, line in enumerate(self._lines, start=1):
            record = self._parse(line, number=count + 1)
            if self.damaged and not (may_be_damaged and len(self.damaged) <= 1 + self.header.records // 10):
                raise self._damage_error(may_be_damaged)
            has_listened |= record.bucket == WATCHES.name
            yield record
        if count != self.header.records:
            raise SetupError(
                f"{self._path} is incomplete: it has {count} of {self.header.records} records. "
                "Nothing was changed."
            )
        yield Record(META.name, "format", str(self.header.twiceshy_backup))
        if has_listened:  # The bot will catch up from the backup.
            yield Record(META.name, RESTORED_AT_KEY, str(math.ceil(clock.now())))

    def _parse(self, line: bytes, number: int) -> Record:
        try:
            record = RECORD_CODEC.validate_json(line)
        except ValueError:
            record = Record("backup", f"line {number}", line.decode(errors="backslashreplace"))
            self.damaged.append(record[:2])
            return as_damaged(record)
        text = self._keyring.decrypt(record[:2], record.value or "") if self._keyring else record.value
        if text and is_json(text):
            return record._replace(value=text)
        self.damaged.append(record[:2])
        # The store does not check the records that describe it, so such a one is set aside here.
        return as_damaged(record) if record.bucket == META.name else record._replace(value=record.value or "")

    def _damage_error(self, may_be_damaged: bool) -> SetupError:
        fix = (
            "Too many of its records are, so use another backup."
            if may_be_damaged
            else "The store may have a sound copy. To do without it, restore into an empty store."
        )
        name = " ".join(self.damaged[0])
        return SetupError(f"{self._path} is damaged in the record {name}. Nothing was changed. {fix}")


def _unlock_keyring(locked: str, path: Path, settings: Settings) -> Keyring:
    key, old_key = settings.bot_encryption_key, settings.bot_old_encryption_key
    if not key:
        raise SetupError(f"{path} is encrypted. Nothing was changed. Set BOT_ENCRYPTION_KEY.")
    if keyring := Keyring.unlock(locked, [key.get_secret_value(), old_key.get_secret_value()]):
        return keyring
    raise SetupError(
        f"BOT_ENCRYPTION_KEY is not the key of {path}. Nothing was changed. "
        "If the key has changed since, put the earlier one in BOT_OLD_ENCRYPTION_KEY."
    )
