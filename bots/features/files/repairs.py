"""What becomes of a file when one of its records is damaged."""

from dataclasses import replace

from bots.features.files.records import DOCUMENTS, RECORD_KIND
from memory.store import Record, Transaction
from memory.store.damage import Damaged, repairs, set_aside

DAMAGED_GAP = "my stored copy of it is damaged"


@repairs(DOCUMENTS)
def _set_bodies_aside(tx: Transaction, damaged: Damaged) -> None:
    """Nothing else says whose they are, so no erase or expiry would find them."""
    for bucket in RECORD_KIND.bodies:
        name = bucket.of(damaged.owner).name
        if (body := tx.store.get(name, damaged.key)) is not None:
            set_aside(tx, Record(name, damaged.key, body))


@repairs(*RECORD_KIND.bodies)
def _note_gap(tx: Transaction, damaged: Damaged) -> None:
    documents = DOCUMENTS.of(damaged.owner)
    if document := tx.get(documents, damaged.key):
        tx.put(documents, damaged.key, replace(document, gaps=[*document.gaps, DAMAGED_GAP]))
