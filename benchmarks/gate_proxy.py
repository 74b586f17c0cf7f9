"""What `twiceshy gate` adds to an MCP server's start, and to each call.

python benchmarks/gate_proxy.py [--calls N] [--starts N]

The server is a few lines that answer at once, so that nothing hides the proxy's cost.
Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count

SERVER = """
import json, sys
tools = [{"name": "read", "annotations": {"readOnlyHint": True}}, {"name": "write"}, {"name": "find"}]
for line in sys.stdin:
    request = json.loads(line)
    given = request["params"].get("arguments", {})
    text = "not found" if given.get("fail") else "x" * given.get("size", 200)
    result = {"content": [{"type": "text", "text": text}], "isError": bool(given.get("fail"))}
    result = {"tools": tools} if request["method"] == "tools/list" else result
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
DIRECT = [sys.executable, "-c", SERVER]
GATED = [sys.executable, "-c", "from bots.cli import main; main()", "gate", "--", *DIRECT]
# In this order: a failure makes the gate look more closely at the calls after it.
CALLS = {
    "a call, nothing has failed": ("read", {}),
    "a result of 100 kB": ("read", {"size": 100_000}),
    "a call that fails": ("find", {"fail": True}),
    "a good call of a failing tool": ("find", {}),
    "a write, which may cure those": ("write", {}),
}


@contextmanager
def connect(command, folder):
    """Yields a function that makes a request and returns its seconds."""
    env, numbers = os.environ | {"BOT_DATA_DIR": folder}, count()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as server:

        def request(method, **params):
            line = json.dumps({"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params})
            start = time.perf_counter()
            server.stdin.write(line.encode() + b"\n")
            server.stdin.flush()
            answer = server.stdout.readline()
            seconds = time.perf_counter() - start
            if not answer or b"was not made" in answer:
                sys.exit(f"The server did not answer {line}")
            return seconds

        yield request


def seconds_to_start(command):
    """Until a first call has been answered, so that the gatekeeper has loaded and made its store."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with connect(command, folder) as request:
            request("initialize")
            request("tools/list")
            request("tools/call", name="read")
            return time.perf_counter() - start


def cpu_of_children():
    return os.times().children_user + os.times().children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=500, help="of each kind")
    parser.add_argument("--starts", type=int, default=7)
    options = parser.parse_args()
    if options.calls < 20 or options.starts < 1:
        parser.error("it takes at least 20 calls and one start")

    cpu = cpu_of_children()
    start = statistics.median(
        seconds_to_start(GATED) - seconds_to_start(DIRECT) for _ in range(options.starts)
    )
    start_cpu, cpu = (cpu_of_children() - cpu) / options.starts, cpu_of_children()
    print(f"{'added to':32}{'median':>10}{'95th':>10}\n{'the start':32}{start * 1000:7.0f} ms")
    medians = []
    with (
        tempfile.TemporaryDirectory() as folder,
        connect(GATED, folder) as gated,
        connect(DIRECT, folder) as direct,
    ):
        gated("tools/list")
        for name, (tool, arguments) in CALLS.items():
            calls = ({"name": tool, "arguments": arguments | {"n": n}} for n in range(options.calls))
            added = [1000 * (gated("tools/call", **call) - direct("tools/call", **call)) for call in calls]
            medians.append(statistics.median(added))
            print(f"{name:32}{medians[-1]:7.2f} ms{statistics.quantiles(added, n=20)[-1]:7.2f} ms")
    call_cpu = (cpu_of_children() - cpu - start_cpu) / (options.calls * len(CALLS))
    print(f"CPU time, with the servers': {start_cpu * 1000:.0f} ms a start, {call_cpu * 1000:.2f} ms a call")
    targets = {"ready within 1 s of the server": start < 1, "adds under 5 ms to a call": max(medians) < 5}
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':8}{target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
