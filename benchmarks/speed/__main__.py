"""python -m benchmarks.speed [PART[=VALUE,…] …], such as `turn=gemini` or `tables=20000`"""

import asyncio
import compileall
import sys
from pathlib import Path

from benchmarks.speed.features import features
from benchmarks.speed.footprint import footprint, idle
from benchmarks.speed.report import missed
from benchmarks.speed.tables import tables
from benchmarks.speed.turns import burst, memory, prompt, scale, start, turn, workers

PARTS = {
    part.__name__: part
    for part in (turn, start, burst, prompt, scale, memory, workers, tables, features, footprint, idle)
}

chosen = [argument.partition("=") for argument in sys.argv[1:] or PARTS]
if unknown := {name for name, _, _ in chosen} - PARTS.keys():
    sys.exit(f"No such part: {', '.join(unknown)}. Choose from: {', '.join(PARTS)}.")
for package in ("bots", "memory"):  # as an installation does, and has done for the baseline's libraries
    compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
for name, _, values in chosen:
    asyncio.run(PARTS[name](*filter(None, values.split(","))))
sys.exit(1 if missed else 0)
