"""A backup is JSON lines: a header, then one record a line. It is the same for SQLite and Redis."""

import json
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from bots.memories import only_bot
from bots.settings import Settings, SetupError
from memory.store import FORMAT_VERSION, META, Record, Store

RECORD = TypeAdapter(Record)
# A bot writes these without holding anything of anyone's.
BOOKKEEPING = (META.name, "due/upkeep", "watches")


class Header(BaseModel):
    twiceshy_backup: int  # the store's format
    records: int


def backup(store: Store, path: Path) -> str:
    records = list(store.dump())
    header = Header(twiceshy_backup=FORMAT_VERSION, records=len(records))
    database = {Path(store.location + suffix).resolve() for suffix in ("", "-wal", "-shm")}
    if path.is_dir() or path.resolve() in database:
        raise SetupError(f"{path} is a folder or the database itself. Give a file's name.")
    if path.is_file() and path.stat().st_size and all(record.bucket in BOOKKEEPING for record in records):
        raise SetupError(
            f"{store.location} holds nothing, so {path} was not replaced. Check BOT_DATA_DIR and REDIS_URL."
        )
    try:
        # Readable by its owner only, and never half of a backup in place of a whole one.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "backup")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.write(header.model_dump_json().encode() + b"\n")
                file.writelines(RECORD.dump_json(record) + b"\n" for record in records)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    return f"Wrote {len(records)} records to {path}. It holds people's private messages: keep it safe."


def restore(settings: Settings, store: Store, path: Path, *, replace: bool) -> str:
    records = _read(path)
    with only_bot(settings, "Stop the bot before a restore.") if store.is_embedded else nullcontext():
        present = list(store.dump())
        if not replace and any(record.bucket not in BOOKKEEPING for record in present):
            raise SetupError(
                f"{store.location} already holds data. Back it up, then add --replace to discard it."
            )
        writes = {record[:2]: Record(record.bucket, record.key, None) for record in present}
        store.commit(list((writes | {record[:2]: record for record in records}).values()), {})
        store.scrub()  # what was discarded
    return (
        f"Restored {len(records)} records into {store.location}. If this was a move, delete the old store "
        "and the backup: an erase reaches neither."
    )


def _read(path: Path) -> list[Record]:
    try:
        first, *lines = [line for line in path.read_text("utf-8-sig").split("\n") if line.strip()]
        header = Header.model_validate_json(first)
        if header.twiceshy_backup > FORMAT_VERSION:
            raise SetupError(f"{path} was written by a newer release. Nothing was changed. Upgrade twiceshy.")
        records = [RECORD.validate_json(line) for line in lines]
        for record in records:
            json.loads(record.value or "")  # or the bot would fail on it later
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text, as a backup is. Nothing was changed.") from None
    except ValueError:
        raise SetupError(
            f"{path} is damaged, or not from `twiceshy memory backup`. Nothing was changed."
        ) from None
    if len(records) != header.records:
        raise SetupError(
            f"{path} is incomplete: it has {len(records)} of {header.records} records. Nothing was changed."
        )
    return records
