"""Run this twice. The first run calls a flaky API; the second remembers, and does not.

The memory is in ./gate-data. Delete that folder to start again.
"""

from memory import MemoryGatekeeper


def fetch_report(url: str) -> str:
    print(f"Calling {url}")
    raise RuntimeError("429: rate limit exceeded, retry after 3600s")


gate = MemoryGatekeeper(agent_id="reporter", data_dir="gate-data")
try:
    outcome = gate.call("fetch_report", {"url": "https://api.example.com/reports/daily"}, fetch_report)
except RuntimeError as error:
    print(f"Failed: {error}")
else:
    print(outcome["reason"] if outcome["blocked"] else outcome["result"])
