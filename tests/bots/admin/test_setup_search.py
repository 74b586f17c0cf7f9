"""What `setup` offers after the model and the platforms."""

import io
from pathlib import Path
from unittest import mock

from dotenv import dotenv_values

from bots.admin import setup


def test_sources_are_checked_and_saved_with_the_multilingual_embedder(monkeypatch, capsys):
    async def works(settings):
        return "fine"

    monkeypatch.setattr(setup, "check_model", works)
    monkeypatch.setattr(setup, "offered_models", mock.AsyncMock(return_value=[]))
    Path("runbooks").mkdir()
    Path("runbooks/a.md").write_text("x")
    answers = ["ollama", "", "", "no", "no", "yes", "runbook", "", "retry", "runbooks", "#ops", "retry"]
    monkeypatch.setattr(
        "sys.stdin",
        io.StringIO("\n".join([*answers, "runbooks", "all, dm", "yes", "Klingon", "Français", ""])),
    )

    assert setup.run_setup() == 0

    output, saved = capsys.readouterr().out, dotenv_values(".env")
    assert "runbook, which is not a folder" in output and '"#ops" is not' in output
    assert saved["BOT_LANGUAGE"] == "fr" and "Type one of these: en, de" in output
    assert [saved[f"BOT_{name}"] for name in ("DOCS", "SEARCH_CHANNELS", "EMBEDDER")] == [
        "runbooks",
        "all, dm",
        "multilingual",
    ]
