"""Feeds seeded random input to the parsers that this project wrote, and checks their invariants.

    python -m benchmarks.fuzz [--short] [--cases N] [--seed N] [--only TARGET]

The process has a cap on memory, and each case one on CPU time. A failure is printed with the smallest input
that still shows it. Exits with 1 if there is any. The checks are in `fuzz_targets.py`.
"""

import argparse
import random
import resource
import signal
import sys
import time
import traceback

from benchmarks.fuzz_targets import TARGETS

MAX_BYTES, MAX_CASE_SECONDS = 2**30, 3
FULL_CASES, SHORT_CASES = 5000, 150  # for each target
LONG_EVERY, LONG_CHARS = 50, 30_000  # Some cases repeat a few pieces, to find a cost that grows too fast.


class TooSlow(BaseException):
    """No parser's own error handling catches this."""


def interrupt(*_):
    raise TooSlow


def failure_of(target, pieces, seed, repeats):
    """Run one case, and return where and how it fails, or None."""
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_CASE_SECONDS)
    try:
        target.check("".join(pieces) * repeats, random.Random(seed))
    except TooSlow:
        return "too slow", ""
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__} in {frame.name}: {frame.line}", str(error)[:300]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def shrink(target, pieces, seed, repeats, kind):
    for index in reversed(range(len(pieces))):
        fewer = pieces[:index] + pieces[index + 1 :]
        if (failure := failure_of(target, fewer, seed, repeats)) and failure[0] == kind:
            pieces = fewer
    return pieces


def fuzz(name, target, cases, first_seed):
    """Return the kinds of failure. Each is printed once."""
    kinds, started = set(), time.process_time()
    for case in range(cases):
        rng = random.Random(seed := f"{first_seed} {name} {case}")
        is_long = case % LONG_EVERY == LONG_EVERY - 1 and bool(target.pieces)
        pieces = rng.choices(target.pieces or [""], k=rng.randint(1, 4 if is_long else 30))
        repeats = LONG_CHARS // len("".join(pieces)) + 1 if is_long else 1
        if (failure := failure_of(target, pieces, seed, repeats)) and failure[0] not in kinds:
            kinds.add(failure[0])
            pieces = shrink(target, pieces, seed, repeats, failure[0])
            detail = (failure_of(target, pieces, seed, repeats) or failure)[1]
            print(
                f"{name}, case {case}: {failure[0]}\n  input: {''.join(pieces)!a} * {repeats}\n  {detail!a}"
            )
    print(
        f"{name}: {cases} cases, {len(kinds)} kinds of failure, {time.process_time() - started:.1f} s of CPU"
    )
    return kinds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=FULL_CASES)
    parser.add_argument("--short", dest="cases", action="store_const", const=SHORT_CASES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=TARGETS, nargs="+", default=TARGETS)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGVTALRM, interrupt)
    failures = [fuzz(name, TARGETS[name], options.cases, options.seed) for name in options.only]
    sys.exit(any(failures))
