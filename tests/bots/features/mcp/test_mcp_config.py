import json

import pytest

from bots.features.mcp.config import McpConfig
from bots.settings import SetupError


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1234-private")

    def load(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps({"mcpServers": content}, indent=1)
        (tmp_path / "mcp.json").write_text(text, encoding=encoding, newline="\r\n")
        return McpConfig(tmp_path / "mcp.json", ["xoxb-1234-private", "ollama"])

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_what_other_clients_write(load, tmp_path, encoding):
    (tmp_path / ".env").write_text("FROM_FILE=file-secret-1\n")
    config = load(
        {
            "local": {
                "command": "npx",
                "args": ["ollama", "--api-key", "flag-secret-1", "${UNSET_DIR:-/srv}"],
                "env": {
                    "API_KEY": "${env:FROM_FILE}",
                    "PORT": 80,
                    "GIT_AUTHOR_NAME": "Grace Lovelace",
                    "AUTH_MODE": "interactive",
                    "DB": "postgres://a:db-secret-1@db/x",
                },
                "autoApprove": [],
            },
            "remote": {
                "type": "Streamable-HTTP",
                "url": " https://mcp.example/?apiKey=url-secret-1 ",
                "headers": {"Authorization": "Bearer header-secret", "Accept": "application/json"},
            },
            "off": {"command": "${UNSET_COMMAND}", "disabled": True},
        },
        encoding,
    )
    assert {name: entry.type for name, entry in config.servers.items()} == {
        "local": "stdio",
        "remote": "http",
    }
    assert config.servers["local"].args[-1] == "/srv"
    assert config.servers["local"].env["PORT"] == "80"
    secrets = {f"{kind}-secret-1" for kind in ("file", "flag", "db", "url")}
    assert config.secrets == secrets | {"header-secret", "Bearer header-secret"}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{"mcpServers": {},\n}', "line 2.*trailing commas"),
        ("[]", 'no "mcpServers"'),
        ({"a": {}}, 'a needs a "command" or a "url"'),
        ({"a": {"command": "x", "args": "-y"}}, r"a\.args: .*list"),
        ({"a": {"url": "mcp.example"}}, "starts with http"),
        ({"a": {"type": "ws", "url": "ws://x"}}, 'type "ws"'),
        ({"a": {"command": "${UNSET_COMMAND}"}}, "UNSET_COMMAND}, which is not set"),
        ({"a": {"command": "x", "env": {"T": "${SLACK_BOT_TOKEN}"}}}, "bot's own"),
        ({"a": {"command": "x", "args": ["--token=xoxb-1234-private"]}}, "bot's own"),
        ({"a": {"url": "https://x", "headers": {"A": "Bearer ${SLACK_BOT_TOKEN}"}}}, "bot's own"),
    ],
)
def test_a_mistake_is_named_without_any_secret(load, content, problem):
    with pytest.raises(SetupError, match=problem) as refusal:
        load(content)
    assert "xoxb" not in str(refusal.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(SetupError, match=r"absent\.json.*Give the path"):
        McpConfig(tmp_path / "absent.json")
