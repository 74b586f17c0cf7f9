"""The steps from one format to the next. They run when a store is opened, and after a restore."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from memory.store.base import META, Record, Store, batches


@dataclass(frozen=True)
class Migration:
    format: int  # The data has this format after the step.
    name: str
    buckets: tuple[str, ...]  # The step changes these buckets' records, for every owner.
    # An interrupted step starts again, so this must leave a record that it has already changed as it is.
    change: Callable[[Record], Record]


MIGRATIONS = (
    # Format 2 also keeps out release 0.1, which could neither decrypt values nor erase new kinds of record.
    Migration(2, "drop doctor's trial record", ("doctor",), lambda record: record._replace(value=None)),
)
FORMAT_VERSION = MIGRATIONS[-1].format


def migrate(store: Store, steps: Sequence[Migration] = MIGRATIONS) -> None:
    for step in steps:
        found = store.get(META.name, "format")
        if found is not None and int(found) < step.format:
            for name in step.buckets:
                records = (each for each in store.dump(name) if f"{each.bucket}/".startswith(f"{name}/"))
                rewrite(store, records, step.change)
            # If this fails, another process has finished the step.
            store.commit([Record(META.name, "format", str(step.format))], {(META.name, "format"): found})


def rewrite(store: Store, records: Iterable[Record], change: Callable[[Record], Record]) -> int:
    """Replace records in short commits, and return how many. It skips one that was written meanwhile."""

    def replace(batch: list[Record]) -> bool:
        deletions = [Record(old.bucket, old.key, None) for old in batch]  # `change` may move a record.
        return store.commit([*deletions, *map(change, batch)], {old[:2]: old.value for old in batch})

    return sum(
        len(batch) if replace(batch) else sum(replace([record]) for record in batch)
        for batch in batches(records)
    )
