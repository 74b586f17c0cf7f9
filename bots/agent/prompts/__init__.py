"""The prompts, as files to be reviewed like code."""

from importlib.resources import files

SYSTEM_PROMPT = (files(__name__) / "system.md").read_text(encoding="utf-8").strip()
NO_TOOLS_PROMPT = (files(__name__) / "no_tools.md").read_text(encoding="utf-8").strip()
SUMMARY_PROMPT = (files(__name__) / "summary.md").read_text(encoding="utf-8").strip()
CONDENSE_PROMPT = (files(__name__) / "condense.md").read_text(encoding="utf-8").strip()
