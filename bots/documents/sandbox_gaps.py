"""Where the sandbox differs from Python, and what the model is told about that."""

import re

MODULES = ["csv", "json", "re", "math", "statistics", "datetime", "collections", "itertools", "decimal"]
MODULES += ["functools", "random", "pathlib", "hashlib", "base64", "bisect", "dataclasses", "unicodedata"]
# Models reach for these by habit, so the tool's description names them. A test checks that each still fails.
LACKS = ["pandas", "numpy", "matplotlib", "io", "zoneinfo", "calendar", "operator", "heapq", "string"]
LACKS += ["yield", "del", "key=d.get"]

# This runs inside the sandbox, before the model's code.
SHIMS = """
_open, _next = open, next

# The sandbox refuses `errors` and other encodings, which models pass by habit. Every file there is UTF-8.
def open(file, mode="r", buffering=-1, encoding=None, errors=None, newline=None):
    return _open(file, mode)

# The sandbox makes a list of a generator expression, and its own `next` refuses a list.
def next(items, *default):
    if isinstance(items, list):
        return items.pop(0) if items else _next(iter(items), *default)
    return _next(items, *default)
"""

HINTS = {
    "ModuleNotFoundError": f"The modules are {', '.join(MODULES)}.",
    r"No module named '(?:matplotlib|seaborn|plotly)": "Draw with chart().",
    r"No module named '(?:openpyxl|xlsxwriter)": "Write a workbook with save_table().",
    r"attribute 'isocalendar'": "For the ISO week, use strftime('%G-%V').",
    r"name 'OrderedDict'": "A dict keeps its order.",
}
MISSING_ATTRIBUTE = re.compile(r"'(str|dict|list|set)' (?:object )?has no attribute '(\w+)'")
TYPES = {"str": str, "dict": dict, "list": list, "set": set}
METHOD_HINT = "Here a method can be called, but not passed. For key=d.get, write key=lambda k: d[k]."


def hints_for(problem: str) -> str:
    """Says what to write instead, if an error comes from a gap in the sandbox."""
    hints = [hint for pattern, hint in HINTS.items() if re.search(pattern, problem)]
    if (missing := MISSING_ATTRIBUTE.search(problem)) and hasattr(TYPES[missing[1]], missing[2]):
        hints.append(METHOD_HINT)
    return " ".join(hints)
