"""An MCP server on stdio that answers as a test tells it to, with faults that no SDK would let through.

It speaks protocol 2025-11-25. `python mcp_raw.py FILE` reads FILE anew for each request. FILE maps
`initialize`, `tools/list` and each tool's name to a result, or to `{"error": …}`. A call with the argument
`wait_for` reports progress, says that the tools have changed, and is answered once that file exists.
"""

import json
import sys
import threading
import time
from pathlib import Path

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "raw", "version": "1"},
}
UNKNOWN = {"error": {"code": -32601, "message": "Method not found"}}


def entry(script):
    return {"command": sys.executable, "args": ["-S", __file__, str(script)]}


def write(script, **answers):
    draft = script.with_suffix(".draft")
    draft.write_text(json.dumps({name.replace("listing", "tools/list"): a for name, a in answers.items()}))
    draft.replace(script)


def send(**message):
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    sys.stdout.buffer.flush()


def answer(request):
    params = request.get("params", {})
    if awaited := params.get("arguments", {}).get("wait_for"):
        if (token := params.get("_meta", {}).get("progressToken")) is not None:
            progress = {
                "progressToken": token,
                "progress": 1,
                "total": 4,
                "message": "Reading <!channel> rows",
            }
            send(method="notifications/progress", params=progress)
        send(method="notifications/tools/list_changed")
        while not Path(awaited).exists():
            time.sleep(0.02)
    script = json.loads(Path(sys.argv[1]).read_text())
    script["initialize"] = HELLO | script.get("initialize", {})
    result = script.get(params.get("name", request["method"]), UNKNOWN)
    send(id=request["id"], **(result if "error" in result else {"result": result}))


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            threading.Thread(target=answer, args=[message], daemon=True).start()
