"""The peak memory of the operator's data commands on a large store, above that on an empty one.

    python -m benchmarks.backup [--megabytes 61]

Half of the data is in small turns, and half is in one conversation's files, which all belong to one person.
"""

import argparse
import base64
import os
import random
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.doubles.bot import COMMAND
from tests.doubles.redis_server import RedisServer

KEY, PERSON = "a key for the benchmark", "slack:T1:U0"


def fill(folder, megabytes):
    # A child's peak starts at its parent's size, so the bot's code is loaded only in this child.
    from bots.chat import Person, Place
    from bots.documents.contents import Contents
    from bots.features.files import records
    from bots.sessions.session import SPOKE_IN, Session
    from memory.history import Said, Turn, save_turn
    from memory.store import Transaction, open_store

    rng = random.Random(1)
    with closing(open_store(folder)) as store:
        for number in range(megabytes * 5):
            tx, session, person = Transaction(store), f"slack:T1:D{number}", f"slack:T1:U{number}"
            Session(Place("slack", session, "T1", f"D{number}", kind="dm"), 1, 1, people={person}).save(tx)
            tx.put(SPOKE_IN.of(person), session, Person(f"U{number}", person, "Ada"))
            for turn in range(100):
                said = Said(str(turn), person, "Ada", rng.randbytes(100).hex(), 1)
                save_turn(tx, session, turn, Turn([said], rng.randbytes(240).hex(), 1))
            for file in range(0 if number else megabytes // 2):
                contents = Contents(base64.encodebytes(rng.randbytes(720_000)).decode())
                packed = records.pack(records.Document("log.txt", person, str(file)), contents, [])
                records.save(tx, session, f"{file}/1", packed)
            tx.commit()


def measure(directory, settings, *arguments):
    """Return the command's peak memory in MB, and its CPU seconds."""
    environment = {**os.environ, **settings}
    command = [COMMAND, "memory", *arguments]
    child = subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, arguments
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def main(directory, megabytes):
    subprocess.run([sys.executable, *sys.orig_argv[1:], "--fill", directory / "source"], check=True)
    measure(directory, {"BOT_DATA_DIR": "source"}, "backup", "plain")
    base, _ = measure(directory, {"BOT_DATA_DIR": "empty"}, "show")
    print(f"The backup has {(directory / 'plain').stat().st_size / 1e6:.0f} MB. The base is {base:.0f} MB.")
    with RedisServer(directory) as redis:
        for name, store in (("SQLite", {}), ("Redis", redis.env)):
            plain, keyed = {"BOT_DATA_DIR": name, **store}, {"BOT_ENCRYPTION_KEY": KEY}
            for settings, *arguments in (
                (plain, "restore", "plain"),
                (plain | keyed, "encrypt"),
                (plain | keyed, "backup", "encrypted"),
                (plain | keyed, "restore", "encrypted", "--replace"),
                (plain | keyed, "export", PERSON),
            ):
                peak, seconds = measure(directory, settings, *arguments)
                print(
                    f"{name:7}{' '.join(arguments):30}{peak - base:+6.0f} MB{seconds:6.1f} s of CPU",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=61)
    parser.add_argument("--fill", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.fill:
        fill(options.fill, options.megabytes)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), options.megabytes)
