"""How often `find_tools` has a right tool in its first five.

    python -m benchmarks.find_tools FOLDER [--misses tuning]

FOLDER has a file for each server, such as grafana.json, with its answer to `tools/list`. The servers are
grafana (mcp-grafana 2.1.1), atlassian (mcp-atlassian, all toolsets), github (the tool snapshots of
github-mcp-server at 64a49f34), notion, playwright, and the reference servers everything, filesystem, memory,
git and time.

The requests in data/tool-requests.tsv are model-labelled. That model saw the tools' names but not their
descriptions, so a live model's keywords may do worse. Exits with 1 if the target is missed.
"""

import argparse
import csv
import json
import sys
import time
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool

from bots.tools.ranking import Ranker
from memory.index import Index

TARGET = 0.9


def read_tools(folder: Path) -> list[BaseTool]:
    return [
        StructuredTool(
            name=f"{file.stem}_{tool['name']}",
            description=tool.get("description", ""),
            args_schema={"properties": {}} | tool["inputSchema"],
        )
        for file in sorted(folder.glob("*.json"))
        for tool in json.loads(file.read_bytes())["tools"]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--misses", choices=["tuning", "unseen"], help="print the misses of this set")
    options = parser.parse_args()
    tools = read_tools(options.folder)
    names = {tool.name for tool in tools}
    with (Path(__file__).parent / "data" / "tool-requests.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    answerable = [row for row in rows if names.intersection(row["tools"].split())]
    print(f"{len(tools)} tools; {len(answerable)} of {len(rows)} requests have a right tool among them")
    if not answerable:
        return 1

    index = Index()
    index.embed(["load the model"])
    shares = {}
    for method, ranker in (("words", Ranker(None)), ("with the embedder", Ranker(index))):
        began = time.process_time()
        ranker.rank("first", tools)
        first, began = time.process_time() - began, time.process_time()
        for column in ("query", "request"):
            for part in ("tuning", "unseen"):
                asked = [row for row in answerable if row["set"] == part]
                hits = 0
                for row in asked:
                    found = [tool.name for tool in ranker.rank(row[column], tools)[:5]]
                    hit = not set(found).isdisjoint(row["tools"].split())
                    hits += hit
                    if not hit and part == options.misses:
                        print(f"    {row[column]!r} found {', '.join(found)}")
                shares[method, column, part] = share = hits / max(len(asked), 1)
                print(f"{method:18}{column:8}{part:7}{hits:3} of {len(asked)}  {share:.0%}")
        each = (time.process_time() - began) / (2 * len(answerable))
        print(f"{method}: {first:.2f} s of CPU for the first search, then {each * 1000:.0f} ms")
    return int(shares["with the embedder", "query", "unseen"] < TARGET)


if __name__ == "__main__":
    sys.exit(main())
