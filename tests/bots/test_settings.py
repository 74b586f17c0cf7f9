import os
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bots import env_file
from bots.settings import NAMES, Settings, SetupError, load_settings, mistyped_names


@pytest.fixture(autouse=True)
def _own_environment():
    with mock.patch.dict(os.environ):
        yield


def load(text, encoding="utf-8"):
    Path(".env").write_bytes(text.encode(encoding))
    return load_settings()


def test_a_file_from_windows():
    loaded = load('\ufeffBOT_MODEL=tiny\r\nPORT=8080  # local\r\nOPENAI_API_KEY="ab#cd"\r\n')
    assert (loaded.bot_model, loaded.port, loaded.openai_api_key.get_secret_value()) == (
        "tiny",
        8080,
        "ab#cd",
    )


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("export BOT_NAME = Pip ", "Pip"),
        ("bot_name=Pip", "Pip"),
        ("BOT_NAME=", "Twiceshy"),
        ("BOT_NAME=pa$$word$1#x", "pa$$word$1#x"),
        ("BOT_NAME=a${NOT_SET}b${", "a${NOT_SET}b${"),
        ("PET=Pip\nBOT_NAME=${PET}2", "Pip2"),
        ("PET=Pip\nBOT_NAME='${PET}'", "${PET}"),
        ('BOT_NAME="two\nlines"', "two\nlines"),
        ("BOT_NAME=old\nBot_Name=new", "new"),
    ],
)
def test_values_as_people_write_them(line, value):
    assert load(line).bot_name == value


def test_the_environment_wins_whatever_the_case_unless_it_is_empty():
    os.environ.update(BOT_MODEL="exported", BOT_NAME="")
    loaded = load("bot_model=saved\nBOT_NAME=Pip\nhttps_proxy=http://proxy.test")
    assert (loaded.bot_model, loaded.bot_name) == ("exported", "Pip")
    assert os.environ["https_proxy"] == "http://proxy.test"


@pytest.mark.parametrize(
    "line", ["BOT_ADMINS: U1", "set BOT_ADMINS=U1", 'BOT_ADMINS="U1', "BOT_ADMINS=“U1”", "xoxb-U1", "A=U1\0"]
)
def test_a_line_that_makes_no_sense_is_named_and_not_quoted(line):
    with pytest.raises(SetupError, match=r"line 3 of \.env") as error:
        load(f"BOT_MODEL=tiny\n\n{line}\n")
    assert "U1" not in str(error.value)


def test_other_scripts_in_an_ascii_locale():
    Path(".env").write_bytes("BOT_NAME=Zoë".encode())
    code = "from bots.settings import load_settings; print(ascii(load_settings().bot_name))"
    env = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "'Zo\\xeb'\n"


def test_utf_16_is_named():
    with pytest.raises(SetupError, match="Save it as UTF-8"):
        load("BOT_MODEL=tiny", "utf-16")


def test_a_folder_called_env_is_ignored():
    Path(".env").mkdir()
    assert load_settings().bot_model == ""


def test_every_bad_value_is_listed_without_the_value():
    bad = {
        "PORT": "quince",
        "BOT_MODEL_PARAMS": "[quince]",
        "BOT_MODEL_TIMEOUT": "inf",
        "OPENAI_BASE_URL": "quince:11434",
        "SLACK_API_URL": "http://host:quince",
        "OPENAI_API_KEY": "sk-quince…",
        "BOT_TIMEZONE": "Quince/City",
    }
    with pytest.raises(SetupError) as error:
        load("\n".join(map("=".join, bad.items())))
    assert {line.split(":")[0].strip() for line in str(error.value).splitlines()[1:]} == set(bad)
    assert "quince" not in str(error.value).lower()


def test_addresses_and_paths_as_people_give_them():
    loaded = load("OPENAI_BASE_URL=http://llm.test/v1/chat/completions\nBOT_DATA_DIR=$HOME/a\nBOT_CONFIG=~/b")
    assert loaded.openai_base_url == "http://llm.test/v1"
    assert (loaded.bot_data_dir, loaded.bot_config) == (Path.home() / "a", Path.home() / "b")


def test_a_mistyped_name_gets_the_nearest():
    load("bot_modle=x\nDISCORD_BOT_TOKEN=x\nOPENAI_ORG_ID=x\nBOT_NAME=x")
    assert list(mistyped_names()) == [
        "BOT_MODLE is not a setting, and is ignored. Did you mean BOT_MODEL?",
        "DISCORD_BOT_TOKEN is not a setting, and is ignored. Did you mean DISCORD_TOKEN?",
    ]


def test_passwords_in_addresses_are_credentials():
    os.environ["HTTPS_PROXY"] = "http://me:proxy%40secret@proxy.test"
    found = Settings(redis_url="redis://:br[acket-1@db.test").credentials()
    assert {"proxy@secret", "br[acket-1"} < set(found)


def test_an_update_changes_only_its_own_lines_and_the_mode():
    before = "\ufeff# mine\r\nA='1'\r\n\r\nexport bot_model=old # why\r\nPORT=1\r\nnot a setting\r\nB=2"
    Path("real").write_bytes(before.encode())
    Path(".env").symlink_to("real")
    env_file.update({"BOT_MODEL": "new", "PORT": "", "BOT_NAME": "Pip & Co", "REDIS_URL": ""})
    assert Path("real").read_bytes().decode() == (
        "\ufeff# mine\r\nA='1'\r\n\r\nexport BOT_MODEL=new # why\r\nnot a setting\r\nB=2\r\n"
        "BOT_NAME='Pip & Co'\r\n"
    )
    assert stat.S_IMODE(Path(".env").stat().st_mode) == 0o600


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"a #'\"\\\n=é“", "${HOME}"]), min_size=1).map("".join))
def test_what_is_written_is_read_back(value):
    env_file.update({"BOT_NAME": value, "BOT_MODEL": "tiny"})
    assert env_file.read(NAMES) == ({"BOT_NAME": value, "BOT_MODEL": "tiny"}, [])
