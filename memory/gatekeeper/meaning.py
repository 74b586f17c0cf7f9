"""How close in meaning a call is to failed ones. The vectors are kept in this process only."""

import logging
import threading
import time

from memory.gatekeeper.calls import Call
from memory.gatekeeper.records import Kin
from memory.index import Index, IndexUnavailable, Vector

log = logging.getLogger(__name__)

MAX_VECTORS = 2000
# For the model to load. A shared index belongs to a program that people are waiting for.
OWN_WAIT_SECONDS, SHARED_WAIT_SECONDS = 60, 10
IMPATIENT_SECONDS = 300


class Meaning:
    def __init__(self, index: Index | None) -> None:
        self._index = index or Index()
        self._wait = SHARED_WAIT_SECONDS if index else OWN_WAIT_SECONDS
        self._impatient_until = 0.0
        self._vectors: dict[str, Vector] = {}
        self._lock = threading.Lock()

    def scores(self, call: Call, failed: dict[str, Kin]) -> dict[str, float]:
        """For each failed call, the similarity of its least similar argument. Empty if Mem0 is away.

        Values are compared one by one: in whole calls, the shared names drown the difference.
        """
        wait = self._wait if time.monotonic() >= self._impatient_until else 0
        scores = dict.fromkeys(failed, 1.0)
        try:
            for place, text in call.words.items():
                differing = {key: kin.words[place] for key, kin in failed.items() if kin.words[place] != text}
                if differing:
                    known = self._embed({text, *differing.values()}, wait)
                    vectors = {key: known[other] for key, other in differing.items()}
                    name = f"gate/{call.shape_key}/{place}"
                    found = dict(self._index.search(name, vectors, known[text], len(vectors), wait=wait))
                    scores |= {key: min(scores[key], found.get(key, 0)) for key in differing}
        except IndexUnavailable as error:
            if wait:
                log.warning("Calls are not compared by meaning for now: %s", error)
                self._impatient_until = time.monotonic() + IMPATIENT_SECONDS
            return {}
        return scores

    def forget(self) -> None:
        with self._lock:
            self._vectors.clear()
        self._index.forget()

    def _embed(self, texts: set[str], wait: float) -> dict[str, Vector]:
        with self._lock:
            known = {text: self._vectors[text] for text in texts if text in self._vectors}
        if new := list(texts - known.keys()):
            known.update(zip(new, self._index.embed(new, wait=wait), strict=True))
            with self._lock:
                if len(self._vectors) > MAX_VECTORS:
                    self._vectors.clear()
                self._vectors |= known
        return known
