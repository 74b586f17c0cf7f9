"""What the child process of `child.py` runs. It imports little, since every file waits for it to start."""

import gc
import os
import pickle
import resource
import sys
from contextlib import suppress

from bots.documents.contents import ReaderBroken, Unreadable
from bots.i18n import phrase

MAX_MEMORY_BYTES = 2**30
MAX_CPU_SECONDS = 30


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS + 1))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
        # When memory runs out, the kernel should kill this process, not the bot.
        with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
            score.write("1000")
    gc.disable()  # The process is short-lived, and garbage collection doubles a large table's time.
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # A library's prints must not corrupt the answer.
    try:
        function, argument, background = pickle.load(sys.stdin.buffer)
        os.nice(19 if background else 0)
        answer = function(argument)
    except Unreadable as error:
        answer = error
    except MemoryError:
        answer = Unreadable(phrase("it is too complex to read"))
    except Exception as error:
        answer = ReaderBroken.of(error)
    pickle.dump(answer, answers)
    answers.flush()
    os._exit(0)  # A normal exit would free millions of cells one by one.


if __name__ == "__main__":
    main()
