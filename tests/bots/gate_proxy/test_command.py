"""The real command, in a folder whose .env would stop the bot from starting."""

import os
import signal
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.doubles import mcp_server

GATE = [sys.executable, "-c", "from bots.cli import main; main()", "gate"]


@pytest.fixture
def options(tmp_path):
    (tmp_path / ".env").write_text("BOT_MAX_STEPS=many\n")
    return {"cwd": tmp_path, "env": os.environ | {"BOT_DATA_DIR": str(tmp_path / "data")}}


async def test_the_makers_client_and_server_talk_through_it(tmp_path, options):
    entry = mcp_server.entry(tmp_path)
    words = [*GATE[1:], "--", entry["command"], *entry["args"]]
    server = StdioServerParameters(
        command=GATE[0], args=words, cwd=tmp_path, env=options["env"] | entry["env"]
    )
    async with Client(server) as client:
        assert "flaky" in [tool.name for tool in (await client.list_tools()).tools]
        assert "heron" in (await client.call_tool("search", {"query": "x"})).content[0].text
        first, second = [await client.call_tool("flaky", {"item": "heron"}) for _ in range(2)]
    assert first.is_error and second.is_error and "Blocked" in second.content[0].text
    assert (tmp_path / "runs.txt").read_text() == "heron\n"

    def run(*words):
        return subprocess.run([*GATE, *words], capture_output=True, text=True, **options)

    block = run("--blocks").stdout
    assert "flaky" in block and run("--lift", block.split()[0]).stdout == "Lifted.\n"


def test_bytes_arguments_and_the_exit_status_pass_through(options):
    script = 'cat; echo "$@" $BOT_OLD_ENCRYPTION_KEY >&2; exit 3'
    given = b'{ "b":1,  "a":"\xc3\xa9" }\r\n\xff\n' + b"x" * 300_000
    words = ["--", "sh", "-c", script, "sh", "--", "--blocks", "-h"]
    options["env"]["BOT_OLD_ENCRYPTION_KEY"] = "not-the-servers-business"
    result = subprocess.run([*GATE, *words], input=given, capture_output=True, **options)
    assert (result.returncode, result.stdout, result.stderr) == (3, given, b"-- --blocks -h\n")


def test_a_signal_reaches_the_server(options):
    with subprocess.Popen(
        [*GATE, "--", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    ) as gate:
        gate.stdin.write(b"up\n")
        gate.stdin.flush()
        assert gate.stdout.readline() == b"up\n"
        gate.terminate()
        assert gate.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize(("words", "said"), [([], "two dashes"), (["--", "npx -y x"], "a word of its own")])
def test_a_wrong_command_line_is_explained(options, words, said):
    result = subprocess.run([*GATE, *words], capture_output=True, text=True, **options)
    assert result.returncode and not result.stdout and said in result.stderr
