"""Reads the gatekeeper's verdicts from a turn's journal."""

import json
from collections.abc import Iterable
from typing import Any

from bots.sessions.journal import StoredCall


def last_verdicts(calls: Iterable[StoredCall]) -> dict[str, dict[str, Any]]:
    """Maps each distinct call to what the gatekeeper said of its last try. That is empty if the call ran."""
    return {
        json.dumps([call.tool, call.arguments], sort_keys=True): call.result.artifact.get("gatekeeper", {})
        for call in calls
        if call.result
    }
