"""What `open_store` returns: a wrapper around SQLite or Redis that encrypts, and checks what it reads."""

from __future__ import annotations

import logging
import math
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from memory.store.base import (
    ENCRYPTED_PREFIX,
    META,
    Address,
    NewerFormat,
    Record,
    Space,
    Store,
    StoreFull,
    StoreUnavailable,
    Transaction,
    WrongKey,
)
from memory.store.damage import DAMAGED, as_damaged, is_json, set_aside
from memory.store.migrations import FORMAT_VERSION, rewrite

if TYPE_CHECKING:
    from memory.store.keyring import Keyring

log = logging.getLogger(__name__)

FORMAT_ADDRESS, KEYRING = (META.name, "format"), ("keyring", "keys")
KEY_NAME_PATTERN = re.compile(ENCRYPTED_PREFIX + "[0-9a-f]{8}:")
FULL_LOG_SECONDS = 60
EMPTIED_WARNING = (
    "%s was emptied while in use: conversations, facts and reminders are gone. Restore a backup, and check "
    "that Redis has persistence on, evicts nothing, and is flushed by no other program"
)
DAMAGE_WARNING = "the record %s is damaged, and is set aside: see `twiceshy memory damaged`"

# These damaged records are being set aside by this thread, so their repairs must find them absent.
_in_repair: ContextVar[frozenset[Address]] = ContextVar("in_repair", default=frozenset())


class Header(NamedTuple):
    """The two records that say how to read all others, as this process last saw them."""

    format: str | None = None
    locked_keyring: str | None = None
    keyring: Keyring | None = None


class Decrypted(str):
    """A value that remembers its ciphertext, which a commit must compare: no two encryptions are alike."""

    stored: str


class GuardedStore(Store):
    """Encrypts values if it has a key, and sets aside a record that is damaged.

    Every commit also checks that the header is unchanged. So once another process has encrypted or upgraded
    the data, this one cannot write in the old way: it adopts the new header, or raises `StoreUnavailable`.
    """

    def __init__(self, backend: Store, key: str, old_key: str = "") -> None:
        """With `old_key`, the keyring moves to `key` at once. `encrypt_all` then re-encrypts the data."""
        super().__init__(backend.threads)
        self.location, self.is_embedded, self.is_encrypted = backend.location, backend.is_embedded, bool(key)
        self._backend, self._key = backend, key
        self._header, self._loading = Header(), threading.Lock()
        self._logged_full_at = -math.inf
        self._lost_keys: set[str] = set()
        if key and old_key:
            self._change_key(old_key)
        if self._load_header().format is None:
            self.commit([], {})
            self._load_header()

    def get(self, bucket: str, key: str, *, needs_json: bool = False) -> str | None:
        if (stored := self._backend.get(bucket, key)) is None:
            return None
        if (value := self._open((bucket, key), stored, needs_json)) is not None:
            return value
        return (
            self.get(bucket, key, needs_json=needs_json) if self._set_aside((bucket, key), stored) else None
        )

    def get_json(self, bucket: str, key: str) -> str | None:
        return self.get(bucket, key, needs_json=True)

    def read(self, bucket: str) -> dict[str, str]:
        values = {}
        for key, stored in self._backend.read(bucket).items():
            if (value := self._open((bucket, key), stored) or self.get(bucket, key)) is not None:
                values[key] = value
        return values

    def count(self, bucket: str) -> int:
        return self._backend.count(bucket)

    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        return self._backend.due(bucket, until, limit)

    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        if self._key:
            expected = {address: self._as_stored(address, value) for address, value in expected.items()}
        while True:
            header = self._header
            guards = {FORMAT_ADDRESS: header.format, KEYRING: header.locked_keyring}
            try:
                if self._backend.commit(self._to_store(writes, header), {**guards, **expected}):
                    return True
            except StoreFull as error:
                self._log_full(error)
                raise
            if self._reload_header()[:2] == header[:2]:
                return False

    def replace_all(self, records: Iterable[Record]) -> None:
        if self._key:
            last = self._reload_header().keyring
            keyring = last.without_old_keys() if last else self._new_keyring(is_mixed=False)
            locked = Record(*KEYRING, keyring.lock(self._key))
            records = chain((_encrypt(keyring, each) for each in records), [locked])
        self._backend.replace_all(records)
        self._reload_header()

    def purge(self, now: float, limit: int = 1000) -> int:
        return self._backend.purge(now, limit)

    def dump_json(self, prefix: str = "") -> Iterator[Record]:
        return self.dump(prefix, needs_json=True)

    def dump(self, prefix: str = "", *, needs_json: bool = False) -> Iterator[Record]:
        for record in self._backend.dump(prefix):
            if record[:2] == KEYRING:
                continue
            if (value := self._open(record[:2], record.value or "", needs_json)) is not None:
                yield record._replace(value=value)
            elif not _in_repair.get():  # Otherwise one repair's scan would start the next, without a limit.
                yield from self._dump_damaged(record, prefix)

    def _dump_damaged(self, record: Record, prefix: str) -> Iterator[Record]:
        """Yield what takes a damaged record's place, which the dump that is under way would miss."""
        with suppress(StoreFull):  # A full store can still be backed up.
            self._set_aside(record[:2], record.value or "", found=record)
            if (repaired := self.get(*record[:2])) is not None:
                yield record._replace(value=repaired)
        if DAMAGED.name.startswith(prefix):
            yield as_damaged(record)

    def space(self) -> Space:
        return self._backend.space()

    def scrub(self) -> bool:
        return self._backend.scrub()

    def empty_log(self) -> bool:
        return self._backend.empty_log()

    def verify(self) -> None:
        self._backend.verify()

    def sync(self) -> None:
        self._backend.sync()

    def close(self) -> None:
        super().close()
        self._backend.close()

    def needs_encrypting(self) -> bool:
        keyring = self._reload_header().keyring
        return keyring.is_mixed if keyring else self.is_encrypted and self._holds_data()

    def encrypt_all(self) -> int:
        """Encrypt every value with the newest key, and return how many. It is safe to interrupt and rerun."""
        if (header := self._reload_header()).locked_keyring is None:
            self._backend.commit([Record(*KEYRING, self._first_keyring().lock(self._key))], {KEYRING: None})
            header = self._reload_header()
        count = rewrite(self, (each for each in self.dump() if each.bucket != META.name), lambda each: each)
        if not self.scrub() and self.is_embedded:
            raise StoreUnavailable(f"a reader keeps old text in {self.location}; close it, and encrypt again")
        assert header.keyring
        finished = Record(*KEYRING, header.keyring.without_old_keys().lock(self._key))
        if not self._backend.commit([finished], {KEYRING: header.locked_keyring}):
            raise StoreUnavailable("another process has changed the keys meanwhile; encrypt again")
        return count

    def _log_full(self, error: StoreFull) -> None:
        """Log a full store, once a minute at most. Most writers retry quietly, so nobody else reports it."""
        if time.monotonic() > self._logged_full_at + FULL_LOG_SECONDS:
            self._logged_full_at = time.monotonic()
            log.error("nothing can be stored: %s", error)

    def _to_store(self, writes: Sequence[Record], header: Header) -> list[Record]:
        """Encrypt the writes, and add the format and keyring records if the store lacks them."""
        records = [] if header.format else [Record(*FORMAT_ADDRESS, str(FORMAT_VERSION))]
        # The keyring is written with the first value, so a read-only command cannot set a wrong key for good.
        if not self._key or not any(map(_is_private, writes)):
            return [*records, *writes]
        keyring = header.keyring or self._first_keyring()
        if header.locked_keyring is None:
            records.append(Record(*KEYRING, keyring.lock(self._key)))
        return records + [_encrypt(keyring, each) for each in writes]

    def _as_stored(self, address: Address, value: str | None) -> str | None:
        if value is not None and not isinstance(value, Decrypted) and (now := self.get(*address)) == value:
            value = now
        return value.stored if isinstance(value, Decrypted) else value

    def _open(self, address: Address, stored: str, needs_json: bool = False) -> str | None:
        """Return a stored value's text, or None if it is damaged."""
        is_plain = not stored.startswith(ENCRYPTED_PREFIX)
        text = stored if is_plain else self._decrypt(address, stored)
        # Among encrypted values, one that looks plain may only have lost its prefix.
        needs_json |= is_plain and self._header.keyring is not None
        if text is None or (needs_json and address[0] != META.name and not is_json(text)):
            return None
        return _remembering(text, stored) if self._key else text

    def _decrypt(self, address: Address, stored: str) -> str | None:
        """Only a keyring that the operator's key has unlocked can call a value damaged."""
        keyring = self._header.keyring
        if not (keyring and keyring.has_key_of(stored)):
            keyring = self._reload_header().keyring
        if keyring and (text := keyring.decrypt(address, stored)) is not None:
            return text
        if keyring is None or (not keyring.has_key_of(stored) and self._is_key_lost(address, stored)):
            raise StoreUnavailable(f"the keys of the record {' '.join(address)} in {self.location} are gone")
        return None

    def _is_key_lost(self, address: Address, stored: str) -> bool:
        """Whether another record names the same unknown key. Damage would not make up the same id twice."""
        named = KEY_NAME_PATTERN.match(stored)
        if named and named[0] not in self._lost_keys:
            others = (each.value or "" for each in self._backend.dump() if each[:2] != address)
            if any(value.startswith(named[0]) for value in others):
                self._lost_keys.add(named[0])
        return bool(named and named[0] in self._lost_keys)

    def _set_aside(self, address: Address, stored: str, found: Record | None = None) -> bool:
        """Return whether the record is worth reading again, as a repair may have replaced it."""
        if address in _in_repair.get():
            return False
        found = found or next((each for each in self._backend.dump(address[0]) if each[:2] == address), None)
        if found is None or found.value != stored:
            return True
        token, tx = _in_repair.set(_in_repair.get() | {address}), Transaction(self)
        try:
            text = self._open(address, stored) or stored  # What decrypts is kept readable.
            set_aside(tx, found._replace(value=_remembering(text, stored)))
            if tx.commit():
                log.error(DAMAGE_WARNING, " ".join(address))
        finally:
            _in_repair.reset(token)
        return True

    def _first_keyring(self) -> Keyring:
        return self._new_keyring(is_mixed=self._holds_data())

    def _new_keyring(self, *, is_mixed: bool) -> Keyring:
        from memory.store.keyring import Keyring  # It is slow to import, and needed only with a key.

        return Keyring(is_mixed=is_mixed)

    def _holds_data(self) -> bool:
        return any(record.bucket != META.name for record in self._backend.dump())

    def _change_key(self, old_key: str) -> None:
        from memory.store.keyring import Keyring

        self._stored_format()
        locked = self._backend.get(*KEYRING)
        if locked and (keyring := Keyring.unlock(locked, [old_key])):
            relocked = keyring.with_new_key().lock(self._key)
            self._backend.commit([Record(*KEYRING, relocked)], {KEYRING: locked})

    def _reload_header(self) -> Header:
        try:
            return self._load_header()
        except (NewerFormat, WrongKey):
            raise StoreUnavailable(
                f"{self.location} has had a new key or format since this process started. "
                "Restart it with today's release and BOT_ENCRYPTION_KEY"
            ) from None

    def _load_header(self) -> Header:
        with self._loading:
            last, version, locked = self._header, self._stored_format(), self._backend.get(*KEYRING)
            if last.format and not version:
                log.error(EMPTIED_WARNING, self.location)
            keyring = self._unlock(locked) if locked and locked != last.locked_keyring else last.keyring
            self._header = Header(version, locked, keyring)
            return self._header

    def _stored_format(self) -> str | None:
        version = self._backend.get(*FORMAT_ADDRESS)
        if version and int(version) > FORMAT_VERSION:
            raise NewerFormat(
                f"The data in {self.location} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Nothing was changed. Upgrade twiceshy, or point it at other data."
            )
        return version

    def _unlock(self, locked: str) -> Keyring:
        from memory.store.keyring import Keyring

        if keyring := Keyring.unlock(locked, [self._key]):
            return keyring
        raise WrongKey(
            f"BOT_ENCRYPTION_KEY is not the key of the data in {self.location}. Nothing was changed. Set the "
            "right one; to change it, set BOT_OLD_ENCRYPTION_KEY too and run `twiceshy memory encrypt`."
            if self._key
            else f"The data in {self.location} is encrypted. Nothing was changed. Set BOT_ENCRYPTION_KEY."
        )


def _is_private(record: Record) -> bool:
    return record.value is not None and record.bucket != META.name


def _encrypt(keyring: Keyring, record: Record) -> Record:
    if not _is_private(record):
        return record
    return record._replace(value=keyring.encrypt(record[:2], record.value or ""))


def _remembering(text: str, stored: str) -> Decrypted:
    value = Decrypted(text)
    value.stored = stored
    return value
