"""One line per event, with the session id, and without message text or credentials."""

import json
import logging
import sys
import traceback
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from memory.secrets import redact

current_session: ContextVar[str] = ContextVar("session", default="")
prompts = logging.getLogger("twiceshy.prompts")
_audit = logging.getLogger("twiceshy.audit")


def audit(who: str, where: str, what: str, outcome: str) -> None:
    _audit.info("audit", extra={"fields": {"who": who, "where": where, "what": what, "outcome": outcome}})


class OneLine(logging.Formatter):
    def __init__(self, as_json: bool, secrets: Sequence[str]) -> None:
        super().__init__()
        self._as_json = as_json
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        event = redact(record.getMessage(), self._secrets)
        fields: dict[str, str] = dict(getattr(record, "fields", {}))
        if (session := current_session.get()) and session != fields.get("where"):
            fields["session"] = session
        if record.exc_info and record.exc_info[1]:
            # The type and the path to it. An exception's own text may quote a message.
            frames = traceback.extract_tb(record.exc_info[2])[-6:]
            fields["error"] = type(record.exc_info[1]).__name__
            fields["at"] = ">".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
        if self._as_json:
            return json.dumps({"time": time, "level": record.levelname.lower(), "event": event, **fields})
        details = [f"{name}={value}" for name, value in fields.items()]
        return " ".join(" ".join([time, record.levelname, event, *details]).split())


def configure(
    level: str, *, as_json: bool, secrets: Sequence[str], audited: bool, debug_prompts: bool
) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(OneLine(as_json, secrets))
    # Below WARNING, the SDKs log whole payloads.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in ("bots", "memory"):
        logging.getLogger(name).setLevel(level.upper())
    _audit.setLevel(logging.INFO if audited else logging.WARNING)
    prompts.propagate = False
    if debug_prompts:
        prompts.setLevel(logging.DEBUG)
        prompts.addHandler(logging.StreamHandler(sys.stderr))
