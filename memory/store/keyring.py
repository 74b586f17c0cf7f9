"""Encrypts values with AES-256-GCM, under random data keys. The operator's key encrypts those data keys."""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel

from memory.store.base import ENCRYPTED_PREFIX, Address

NONCE_BYTES = 12


class LockedKeyring(BaseModel):
    salt: str
    keys: str
    is_mixed: bool


class Keyring:
    """The data keys. The newest encrypts, and older ones are kept until no value needs them."""

    def __init__(self, keys: dict[str, bytes] | None = None, *, is_mixed: bool = False) -> None:
        self._keys = keys or _new_key()  # They are keyed by id, with the oldest first.
        self._ciphers = {name: AESGCM(key) for name, key in self._keys.items()}
        self._newest = list(self._keys)[-1]
        self.is_mixed = is_mixed  # Some values may still be plain, or under an older key.

    def with_new_key(self) -> Keyring:
        return Keyring(self._keys | _new_key(), is_mixed=True)

    def without_old_keys(self) -> Keyring:
        return Keyring({self._newest: self._keys[self._newest]})

    def lock(self, secret: str) -> str:
        salt = os.urandom(16).hex()
        keys = " ".join(f"{name}:{key.hex()}" for name, key in self._keys.items())
        encrypted = _encrypt(_derive_cipher(secret, salt), keys, b"")
        return LockedKeyring(salt=salt, keys=encrypted, is_mixed=self.is_mixed).model_dump_json()

    @classmethod
    def unlock(cls, text: str, secrets: Sequence[str]) -> Keyring | None:
        """Decrypt a stored keyring. Return None if none of the secrets fits."""
        locked = LockedKeyring.model_validate_json(text)
        for secret in filter(None, secrets):
            try:
                keys = _decrypt(_derive_cipher(secret, locked.salt), locked.keys, b"")
            except InvalidTag:
                continue
            pairs = (each.split(":") for each in keys.split())
            return cls({name: bytes.fromhex(key) for name, key in pairs}, is_mixed=locked.is_mixed)
        return None

    def encrypt(self, address: Address, value: str) -> str:
        text = _encrypt(self._ciphers[self._newest], value, _label(address))
        return f"{ENCRYPTED_PREFIX}{self._newest}:{text}"

    def decrypt(self, address: Address, stored: str) -> str | None:
        """Return None if the value is damaged, or needs a key that this keyring lacks."""
        text = stored.removeprefix(ENCRYPTED_PREFIX).partition(":")[2]
        named = self._ciphers.get(key_id(stored))
        # If it is only the key's id that is damaged, one of the keys still fits.
        for cipher in [named] if named else self._ciphers.values():
            with suppress(InvalidTag, ValueError):
                return _decrypt(cipher, text, _label(address))
        return None

    def has_key_of(self, stored: str) -> bool:
        return key_id(stored) in self._keys


def key_id(stored: str) -> str:
    return stored.removeprefix(ENCRYPTED_PREFIX).partition(":")[0]


def _new_key() -> dict[str, bytes]:
    return {os.urandom(4).hex(): AESGCM.generate_key(256)}


def _label(address: Address) -> bytes:
    """AES-GCM authenticates this with the value, so that a value cannot be moved into another record."""
    bucket, key = address
    return f"{len(bucket)}:{bucket}{key}".encode()


@lru_cache(maxsize=4)
def _derive_cipher(secret: str, salt: str) -> AESGCM:
    """Derive a cipher from the operator's key. This is slow on purpose, since the key may be guessable."""
    return AESGCM(Scrypt(bytes.fromhex(salt), length=32, n=2**14, r=8, p=1).derive(secret.encode()))


def _encrypt(cipher: AESGCM, text: str, label: bytes) -> str:
    nonce = os.urandom(NONCE_BYTES)
    return b64encode(nonce + cipher.encrypt(nonce, text.encode(), label)).decode()


def _decrypt(cipher: AESGCM, text: str, label: bytes) -> str:
    data = b64decode(text)
    return cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], label).decode()
