import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = """
import os
def test_is_isolated():
    assert not {"BOT_MODEL", "https_proxy"} & os.environ.keys() and not os.path.exists(".env")
def test_needs_redis(redis_url): ...
"""


@pytest.mark.parametrize(
    ("ci", "options", "code", "summary"),
    [("", [], 0, "1 passed, 1 skipped"), ("true", ["-p", "xdist.plugin", "-n", "1"], 1, "1 passed, 1 error")],
)
def test_a_missing_redis_skips_except_in_ci(tmp_path, ci, options, code, summary):
    (tmp_path / "test_it.py").write_text(SUITE)
    (tmp_path / ".env").touch()
    own = {
        "CI": ci,
        "PATH": "",
        "BOT_MODEL": "mine",
        "https_proxy": "mine",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    env = {**os.environ, **own, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, "-m", "pytest", "-ra", "-p", "tests.conftest", *options]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == code
    assert summary in result.stdout
    assert "redis-server is not installed" in result.stdout
