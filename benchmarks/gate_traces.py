"""The gatekeeper beside an exact-match cache, on recorded agent runs in which every call really ran.

python benchmarks/gate_traces.py EPISODES.jsonl

The file has one episode a line, with `env`, which names its set of tools, and `calls`, each a `Traced`.
docs/performance.md names the sources. Only a third of AgentDojo's and tau-bench's episodes without a failure
were kept, and none of AgentDojo's attacks.

It is scored twice. Either the episodes of one `env` share a memory, each as another person in their own DM,
or each episode with a failure starts empty. A held call is repeated, and a blocked one is not recorded.
"""

import argparse
import json
import logging
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from memory import MemoryGatekeeper, Scope
from memory.index import Index

BEFORE_A_STEP, A_CALL_TAKES, BETWEEN_TURNS, BETWEEN_EPISODES = 5, 1, 30, 120  # seconds; the traces have none


@dataclass
class Traced:
    tool: str
    args: object
    ok: bool
    turn: int
    step: int
    error: str | None = None
    server: str | None = None
    silent: bool = False  # it failed, but its tool reported success
    writes: bool = False

    @property
    def text(self):
        return json.dumps([self.tool, self.args], sort_keys=True)

    @property
    def seen_to_fail(self):
        return not (self.ok or self.silent)


class Cache:
    """Blocks, for good, exactly the calls that it has seen fail."""

    def __init__(self):
        self.failed = set()

    def ruling(self, call, scope):
        return "block" if call.text in self.failed else "allow"

    def ran(self, call, scope):
        if call.seen_to_fail:
            self.failed.add(call.text)


class Gatekeeper:
    def __init__(self, gate):
        self.gate = gate

    def ruling(self, call, scope):
        self.gate.declare(call.tool, mcp_server=call.server, read_only=not call.writes)
        ruling = self.gate.peek(call.tool, call.args, scope=scope).ruling
        for _ in range(2 if ruling == "hold" else 1):  # a held call is repeated
            self.gate.check(call.tool, call.args, scope=scope)
        return ruling

    def ran(self, call, scope):
        self.gate.record(call.tool, call.args, not call.seen_to_fail, call.error, scope=scope)


def read_episodes(path):
    """Each episode's calls, by the environment in which it ran."""
    environments = defaultdict(list)
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            if line.strip():
                episode = json.loads(line)
                environments[episode["env"]].append([Traced(**call) for call in episode["calls"]])
        except (ValueError, KeyError, TypeError) as error:
            sys.exit(f"{path}, line {number}: not an episode ({type(error).__name__}: {error})")
    return list(environments.values())


def batches(calls):
    """The calls of one step are judged before any of them ends. A twin waits, as in the middleware."""
    batch = []
    for call in calls:
        if batch and (call.step != batch[0].step or any(call.text == other.text for other in batch)):
            yield batch
            batch = []
        batch.append(call)
    if batch:
        yield batch


def score(episodes, index, counts):
    """Play the episodes, each as another person in their own DM, against one memory of each kind."""
    now, failed_before = 0, set()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(MemoryGatekeeper(data_dir=folder, clock=lambda: now, index=index)) as gate,
    ):
        rules = {"gatekeeper": Gatekeeper(gate), "exact-match cache": Cache()}
        for person, calls in enumerate(episodes):
            now, scope = now + BETWEEN_EPISODES, None
            for batch in batches(calls):
                earlier, scope = scope, Scope(str(person), f"dm-{person}", f"turn-{batch[0].turn}")
                now += BEFORE_A_STEP + (BETWEEN_TURNS if earlier and earlier != scope else 0)
                rulings = [(name, call, rules[name].ruling(call, scope)) for name in rules for call in batch]
                now += A_CALL_TAKES
                for name, call, ruling in rulings:
                    outcome = "good" if call.ok else "repeat" if call.text in failed_before else "other"
                    counts[name][outcome, ruling] += 1
                    if ruling != "block":
                        rules[name].ran(call, scope)
                failed_before |= {call.text for call in batch if call.seen_to_fail}


def row(name, count):
    def share(outcome, *rulings):
        total = sum(number for (each, _), number in count.items() if each == outcome)
        return f"{sum(count[outcome, ruling] for ruling in rulings)}/{total}"

    stopped = [share(outcome, "hold", "block") for outcome in ("repeat", "other")]
    return f"{name:20}" + "".join(
        f"{cell:>16}" for cell in [*stopped, share("good", "block"), share("good", "hold")]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("episodes", type=Path, help="a JSON Lines file of episodes")
    path = parser.parse_args().episodes
    if not path.is_file():
        parser.error(f"{path} is not a file")
    environments = read_episodes(path)
    logging.getLogger("memory.gatekeeper").setLevel(logging.ERROR)
    index = Index()
    index.embed(["Load the model before any verdict waits for it."])
    alone = [[calls] for episodes in environments for calls in episodes if not all(call.ok for call in calls)]
    columns = ("repeats stopped", "others stopped", "good blocked", "good held")
    for title, groups in [("One conversation", alone), ("A team", environments)]:
        counts = defaultdict(Counter)
        for episodes in groups:
            score(episodes, index, counts)
        print(f"{title:20}" + "".join(f"{column:>16}" for column in columns))
        print(*(row(name, count) for name, count in counts.items()), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
