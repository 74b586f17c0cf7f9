"""How close in meaning a call is to failed ones. The vectors are kept in this process only."""

import logging
import threading
import time

from memory.gatekeeper.calls import Call
from memory.gatekeeper.records import Lookalike
from memory.index import Index, IndexUnavailable, Vector

log = logging.getLogger(__name__)

MAX_VECTORS = 2000
# These are waits for the embedder to load. A shared index gets less, as people wait for its program.
OWN_WAIT_SECONDS, SHARED_WAIT_SECONDS = 60, 10
NO_WAIT_SECONDS = 300  # After the embedder has failed, calls do not wait for it for this long.


class Similarity:
    def __init__(self, index: Index | None) -> None:
        self._index = index or Index()
        self._wait = SHARED_WAIT_SECONDS if index else OWN_WAIT_SECONDS
        self._no_wait_until = 0.0
        self._vectors: dict[str, Vector] = {}
        self._lock = threading.Lock()

    def scores(self, call: Call, failed: dict[str, Lookalike]) -> dict[str, float]:
        """Score each failed call by its least similar argument. The result is empty if the index is down.

        Values are compared one by one, because whole calls look alike through their shared argument names.
        """
        wait = self._wait if time.monotonic() >= self._no_wait_until else 0
        scores = dict.fromkeys(failed, 1.0)
        try:
            for index, text in call.words.items():
                differing = {key: old.words[index] for key, old in failed.items() if old.words[index] != text}
                if differing:
                    self._index.prepare_search()
                    known = self._embed({text, *differing.values()}, wait)
                    vectors = {key: known[other] for key, other in differing.items()}
                    name = f"gate/{call.shape_key}/{index}"
                    found = dict(self._index.search(name, vectors, known[text], len(vectors), wait=wait))
                    scores |= {key: min(scores[key], found.get(key, 0)) for key in differing}
        except IndexUnavailable as error:
            if wait:
                log.warning("Calls are not compared by meaning for now: %s", error)
                self._no_wait_until = time.monotonic() + NO_WAIT_SECONDS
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
