"""`twiceshy memory damaged`: names the records that could not be read, or deletes them."""

from collections import deque

from memory.store import Store
from memory.store.damage import DAMAGED

MAX_NAMED = 5


def list_damaged(store: Store, *, delete: bool) -> str:
    deque(store.dump_json(), maxlen=0)  # Reading every record finds the damage that nothing has met yet.
    names = _names(store)
    if not names:
        return "No record is damaged."
    if not delete:
        return "\n".join([*names, "These are set aside as they were found. Add --delete to remove them."])
    store.transact(lambda tx: tx.empty(DAMAGED))
    store.scrub()
    return "\n".join([*names, "These are deleted."])


def damage_warning(store: Store) -> str:
    """A sentence that names what is set aside, or "" if nothing is."""
    names = _names(store)
    listed = ", ".join(names[:MAX_NAMED]) + (", …" if len(names) > MAX_NAMED else "")
    return f"Damaged, and set aside: {listed}. See `twiceshy memory damaged`." if names else ""


def _names(store: Store) -> list[str]:
    return [each.name for each in store.transact(lambda tx: tx.read(DAMAGED)).values()]
