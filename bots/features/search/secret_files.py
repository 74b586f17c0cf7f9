"""Recognises files of secrets. They are not indexed at all, because redaction could miss something."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

from bots.documents import suffixes
from bots.documents.contents import Unreadable
from bots.i18n import phrase

KEYS_REASON = phrase("keys or passwords")
OWN_DATA_REASON = phrase("the bot's own backups or exports")

KEY_SUFFIXES = {".key", ".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".ovpn"}
KEY_SUFFIXES |= {".env", ".tfstate", ".htpasswd", ".netrc", ".pgpass"}
# A page or program named "secrets" only discusses them, but a data file of that name holds them.
DATA_SUFFIXES = {"", ".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".properties", ".xml"}
DATA_SUFFIXES |= {".tfvars"} | suffixes.CSV | suffixes.WORKBOOKS
KEY_NAME_PATTERN = re.compile(
    r"id_(?:rsa|dsa|ecdsa|ed25519)(?!.*\.(?:pub|md)$).*|kubeconfig|htpasswd|netrc|pgpass|shadow"
    r"|(?:secrets?|credentials?|passwords?)\.txt"
    r"|\.env(?:rc|[._-].*)?|(?:.*\.)?env[._-](?:prod|production|stag(?:e|ing)|dev|development|local|test|live|bak)"
)
SECRET_WORD_PATTERN = re.compile(r"(?<![a-z])(?:secrets?|credentials?|passwords)(?![a-z])")
SAMPLE_NAME_PATTERN = re.compile(r"(?<![a-z])(?:example|sample|template|dist|schema)(?![a-z])")
KEY_TEXT_PATTERN = re.compile(
    r"\A\s*(?:-----BEGIN [A-Z ]{0,20}PRIVATE KEY|---- BEGIN SSH2 |PuTTY-User-Key-File)|^AGE-SECRET-KEY-1",
    re.MULTILINE,
)
KUBERNETES_SECRET = re.compile(r"^kind: *[\"']?Secret\b", re.MULTILINE)
# These patterns match anywhere in a file, since people sort, trim and annotate backups and exports.
BACKUP_PATTERN = re.compile(
    r'^[ {]*+"twiceshy_backup" ?: ?\d|^\["(?:history|inbox|facts|sessions)\b[^"\n]*+","', re.M
)
EXPORT_PERSON = re.compile(r'"person" ?: ?"(?:slack|discord|terminal):')
EXPORT_SECTION = re.compile(r'"(?:format|conversations)" ?:')


class SecretFile(Unreadable):
    """The file holds secrets, and the error's message says which kind."""


@lru_cache(maxsize=2**16)  # A folder is listed every few seconds.
def is_named_as_secret(name: str) -> bool:
    """`name` is the file's path inside its source."""
    path = PurePosixPath(name.lower())
    if SAMPLE_NAME_PATTERN.search(path.name):
        return False
    is_data = path.suffix in DATA_SUFFIXES and path.stem != "readme"
    if is_data and (SECRET_WORD_PATTERN.search(path.name) or path.parent.name in ("secrets", "credentials")):
        return True
    if path.suffix in (".bak", ".backup", ".old", ".orig"):
        return is_named_as_secret(str(path.with_suffix("")))
    return bool({path.suffix, path.name} & KEY_SUFFIXES or KEY_NAME_PATTERN.fullmatch(path.name))


def refuse_secret_text(name: str, text: str) -> None:
    """Raises `SecretFile` if the file's text shows that it holds secrets."""
    if BACKUP_PATTERN.search(text) or (EXPORT_PERSON.search(text) and EXPORT_SECTION.search(text)):
        raise SecretFile(OWN_DATA_REASON)
    name = name.lower()
    is_manifest = name.endswith((".yaml", ".yml")) and not SAMPLE_NAME_PATTERN.search(name)
    # Docker and Kubernetes keep each secret in a file of its own, which holds nothing else.
    is_lone_value = re.search(r"pass|secret|token|key", name) and re.fullmatch(r"\s*+[!-~]{6,}+\s*", text)
    if KEY_TEXT_PATTERN.search(text) or is_lone_value or (is_manifest and KUBERNETES_SECRET.search(text)):
        raise SecretFile(KEYS_REASON)
