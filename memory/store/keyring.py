"""All the cryptography: values under AES-256-GCM with random data keys, which the operator's key locks."""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from pydantic import BaseModel

from memory.store.base import ENCRYPTED, Address

NONCE_BYTES = 12


class Locked(BaseModel):
    """A keyring as it is stored."""

    salt: str
    keys: str
    is_mixed: bool


class Keyring:
    """The newest data key encrypts. Older ones stay until no value needs them, so a change can be cut off."""

    def __init__(self, keys: dict[str, bytes] | None = None, *, is_mixed: bool = False) -> None:
        self._keys = keys or _new_key()  # by id, oldest first
        self._ciphers = {name: AESGCM(key) for name, key in self._keys.items()}
        self._newest = list(self._keys)[-1]
        self.is_mixed = is_mixed  # some values may be plain, or under an older key

    def with_new_key(self) -> Keyring:
        return Keyring(self._keys | _new_key(), is_mixed=True)

    def without_old_keys(self) -> Keyring:
        return Keyring({self._newest: self._keys[self._newest]})

    def lock(self, secret: str) -> str:
        salt = os.urandom(16).hex()
        keys = " ".join(f"{name}:{key.hex()}" for name, key in self._keys.items())
        locked = Locked(salt=salt, keys=_encrypt(_stretch(secret, salt), keys, b""), is_mixed=self.is_mixed)
        return locked.model_dump_json()

    @classmethod
    def unlock(cls, text: str, secrets: Sequence[str]) -> Keyring | None:
        """None if none of the secrets fits."""
        locked = Locked.model_validate_json(text)
        for secret in filter(None, secrets):
            try:
                keys = _decrypt(_stretch(secret, locked.salt), locked.keys, b"")
            except InvalidTag:
                continue
            pairs = (each.split(":") for each in keys.split())
            return cls({name: bytes.fromhex(key) for name, key in pairs}, is_mixed=locked.is_mixed)
        return None

    def encrypt(self, address: Address, value: str) -> str:
        return f"{ENCRYPTED}{self._newest}:{_encrypt(self._ciphers[self._newest], value, _label(address))}"

    def decrypt(self, address: Address, stored: str) -> str | None:
        """None if it needs a key that is not here."""
        name, _, text = stored.removeprefix(ENCRYPTED).partition(":")
        try:
            return _decrypt(self._ciphers[name], text, _label(address)) if name in self._ciphers else None
        except InvalidTag:
            raise ValueError(f"the record {' '.join(address)} is damaged") from None


def _new_key() -> dict[str, bytes]:
    return {os.urandom(4).hex(): AESGCM.generate_key(256)}


def _label(address: Address) -> bytes:
    """Authenticated with the value, so that it cannot be moved into someone else's record."""
    bucket, key = address
    return f"{len(bucket)}:{bucket}{key}".encode()


@lru_cache(maxsize=4)
def _stretch(secret: str, salt: str) -> AESGCM:
    """Slow on purpose, since an operator's key may be a phrase."""
    return AESGCM(Scrypt(bytes.fromhex(salt), length=32, n=2**14, r=8, p=1).derive(secret.encode()))


def _encrypt(cipher: AESGCM, text: str, label: bytes) -> str:
    nonce = os.urandom(NONCE_BYTES)
    return b64encode(nonce + cipher.encrypt(nonce, text.encode(), label)).decode()


def _decrypt(cipher: AESGCM, text: str, label: bytes) -> str:
    data = b64decode(text)
    return cipher.decrypt(data[:NONCE_BYTES], data[NONCE_BYTES:], label).decode()
