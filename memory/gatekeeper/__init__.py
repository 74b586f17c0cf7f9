"""Remembers which tool calls failed, and stops them from being made again in vain."""

from memory.gatekeeper.gate import MemoryGatekeeper
from memory.gatekeeper.guard import CallStopped
from memory.gatekeeper.reports import Blocks, Decisions
from memory.gatekeeper.verdicts import Grant, Verdict

__all__ = ["Blocks", "CallStopped", "Decisions", "Grant", "MemoryGatekeeper", "Verdict"]
