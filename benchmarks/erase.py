"""An erase on a large store while others talk: `python -m benchmarks.erase`."""

import argparse
import asyncio
import mmap
import random
import time
from contextlib import closing
from pathlib import Path

from benchmarks.rig import rig
from memory.history import TURNS, Said, Turn
from memory.store import Record, open_store
from tests.doubles.server import eventually

SECRET = "zebrawood"
KEY = "a key for the benchmark"
MAX_MEGABYTES, MAX_SECONDS = 50, 1


def fill(data_dir, key, megabytes):
    """Turns of 1 to 7 kB, in sessions of about 20."""
    rng, written, database = random.Random(1), 0, data_dir / "twiceshy.db"
    with closing(open_store(data_dir, key=key)) as store:
        while database.stat().st_size < megabytes * 2**20:
            records = []
            for number in range(written, written + 1000):
                turn = Turn([Said("1", "slack:T1:U0", "Pat", "How?", 1)], "word " * rng.randint(200, 1400), 1)
                session = f"slack:T1:C0:{rng.randrange(megabytes * 12)}"
                value = TURNS.codec.dump_json(turn).decode()
                records.append(Record(TURNS.of(session).name, f"{number:010}", value))
            store.commit(records, {})
            written += len(records)
    return written


def stored_forms(data_dir, key):
    """What would betray the secret on disk: the word, or the start of each value that encrypts it."""
    with closing(open_store(data_dir, key=key)) as store:
        values = [record.value for record in store.dump() if SECRET in record.value]
    return [value.stored[:50] for value in values] if key else [SECRET]


def on_disk(data_dir, texts):
    found = set()
    for path in data_dir.rglob("*"):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                found |= {text for text in texts if data.find(text.encode()) >= 0}
    return len(found)


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


async def main(megabytes, key):
    async with rig(BOT_ENCRYPTION_KEY=key) as bench:
        slack, bot = bench.slack, bench.bot
        eve = await slack.add_user("Eve")
        dm = await slack.dm(eve)
        await slack.ask(eve, dm, f"My password is {SECRET}")
        records = await asyncio.to_thread(fill, bot.data_dir, key, megabytes)
        await slack.ask(eve, dm, f"I said {SECRET}")
        usual = sorted([(await bench.turn())[2] for _ in range(20)])
        traces = await asyncio.to_thread(stored_forms, bot.data_dir, key)
        assert on_disk(bot.data_dir, traces), "there is nothing to erase"

        Path(f"/proc/{bot.pid}/clear_refs").write_text("5")  # noqa: ASYNC240  # resets the peak
        memory, cpu, started = bench.megabytes(), bench.cpu_seconds(), time.perf_counter()
        await slack.say(eve, dm, "!memory erase confirm")
        done = asyncio.create_task(
            eventually(lambda: any("Erased" in each.text for each in slack.whispered(eve)), "the erase", 600)
        )
        turns = []
        while not done.done():
            turns.append((await bench.turn())[2])
            await asyncio.sleep(0.1)
        await done
        seconds, cpu = time.perf_counter() - started, bench.cpu_seconds() - cpu
        more, left = peak_megabytes(bot.pid) - memory, on_disk(bot.data_dir, traces)
        size = (bot.data_dir / "twiceshy.db").stat().st_size / 2**20

    turns.sort()
    print(
        f"{records} records, {size:.0f} MB after the erase, which took {seconds:.1f} s ({cpu:.1f} s of CPU)"
    )
    print(f"more memory at the peak: {more:.0f} MB")
    print(f"{len(turns)} turns meanwhile: median {turns[len(turns) // 2]:.2f} s, slowest {turns[-1]:.2f} s")
    print(f"{len(usual)} turns before: median {usual[len(usual) // 2]:.2f} s, slowest {usual[-1]:.2f} s")
    print(f"traces left on disk: {left}")
    return int(more >= MAX_MEGABYTES or turns[-1] > MAX_SECONDS or left > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--encrypted", action="store_true")
    arguments = parser.parse_args()
    raise SystemExit(asyncio.run(main(arguments.megabytes, KEY if arguments.encrypted else "")))
