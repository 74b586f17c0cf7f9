"""Everything that an operator can set. The descriptions become docs/reference.md."""

import json
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from bots import env_file
from bots.i18n.languages import ENGLISH, require_language
from memory.store import default_data_dir

# `setup` proposes these. Tests check that the docs show the same, and that the libraries know them.
DEFAULT_MODELS = {
    "OpenAI": "gpt-6.1-terra",
    "Claude": "claude-sonnet-5-5",
    "Gemini": "gemini-3.8-flash",
    "Ollama": "qwen3:8b",
    "DashScope": "qwen-plus",
}
NO_MODEL_ERROR = f"""\
No model is configured. Run `twiceshy setup`, or put these in .env or the environment:
  OPENAI_API_KEY=sk-...
  BOT_MODEL={DEFAULT_MODELS["OpenAI"]}

For Ollama or another OpenAI-compatible server, set its address in place of the key:
  OPENAI_BASE_URL=http://localhost:11434/v1

For Claude or Gemini, set BOT_MODEL_API to anthropic or gemini, and ANTHROPIC_API_KEY or GEMINI_API_KEY.
Also set BOT_ENCRYPTION_KEY, which encrypts what is stored. `openssl rand -hex 32` makes one."""
BUILT_IN_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# The built-in model answers one person at a time, sees no images, and needs memory for its whole window.
BUILT_IN_DEFAULTS = {
    "bot_model": BUILT_IN_MODEL,
    "bot_concurrency": 1,
    "bot_vision": False,
    "bot_context_tokens": 4096,
}
SECRET_NAME = re.compile(r"auth|key|token|secret|pass|cookie|sig|^code$", re.IGNORECASE)


class SetupError(Exception):
    """The operator has something to fix. The text names the cause and the fix."""


def _split_list(value: object) -> object:
    if isinstance(value, str):
        return tuple(item.strip() for item in re.split(r"[,;\n]", value) if item.strip())
    return value


def _http_url(url: str) -> str:
    try:
        if not url or (re.fullmatch(r"(?i)https?://[^\s/]\S*", url) and urlsplit(url).port != 0):
            return url.removesuffix("/chat/completions")  # Providers' examples often include this path.
    except ValueError:
        pass  # The error's message may quote a password.
    raise ValueError("it should be a URL that starts with http:// or https://")


def _json_object(value: object) -> object:
    try:
        return {**json.loads(value)} if isinstance(value, str) else value
    except (TypeError, ValueError, RecursionError):
        raise ValueError('it should be a JSON object, such as {"temperature": 0.2}') from None


def _check_header_safe(key: SecretStr) -> SecretStr:
    if not (key.get_secret_value().isascii() and key.get_secret_value().isprintable()):
        raise ValueError("it has a character that no key has. Copy the key again")
    return key


def _parse_headers(value: object) -> object:
    try:
        headers = json.loads(value) if isinstance(value, str) else value
        if isinstance(headers, dict) and all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in headers):
            return headers
    except (ValueError, RecursionError):
        pass
    raise ValueError('it should be a JSON object of headers, such as {"X-Title": "Twiceshy"}')


def _check_key_strength(key: SecretStr) -> SecretStr:
    if 0 < len(key) < 16:
        raise ValueError("it should have at least 16 characters. `openssl rand -hex 32` makes a good one")
    return key


def _check_timezone(name: str) -> str:
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("it should be a time zone such as Europe/Lisbon") from None


def _channel_ids(names: tuple[str, ...]) -> tuple[str, ...]:
    ids = " ".join(names).split()
    for each in ids:
        # A name would match nothing, and its channel would silently not be searched.
        if each.lower() not in ("all", "dm") and not re.fullmatch(
            r"(?i)[a-z]?\d[a-z0-9]*|(?-i:[A-Z0-9]+)", each
        ):
            raise ValueError(f'"{each[:40]}" is not `all`, `dm` or a channel id, such as C0123ABCD')
    return tuple(map(str.upper, ids))


def _postgres_url(url: SecretStr) -> SecretStr:
    if url and not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("it should be a URL such as postgresql://user:password@host/database")
    return url


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_list)]
Url = Annotated[str, AfterValidator(_http_url)]
UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(os.path.expandvars(path))))]  # noqa: PTH111
Key = Annotated[SecretStr, AfterValidator(_check_header_safe)]
EncryptionKey = Annotated[Key, AfterValidator(_check_key_strength)]
AnyCase = BeforeValidator(str.lower)
AnyCaseOrUnset = BeforeValidator(lambda value: value.lower() if value else None)
Headers = Annotated[dict[str, Key], NoDecode, BeforeValidator(_parse_headers)]
ServerApi = Literal["chat", "responses", "anthropic", "gemini"]
ModelApi = Literal[ServerApi, "local"]
NO_SECRET = SecretStr("")


class Price(BaseModel, extra="forbid"):
    """US dollars for a million tokens. Unless they are given, cached tokens cost as other input does."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


def _parse_prices(value: object) -> object:
    try:
        given = json.loads(value) if isinstance(value, str) else value
        return TypeAdapter(dict[str, Price]).validate_python(given)
    except (ValueError, RecursionError):
        raise ValueError(
            'it should be JSON such as {"MODEL": {"input": 1, "output": 4}}, in dollars a million tokens. '
            'The only other keys are "cache_read" and "cache_write", all in lower case'
        ) from None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        allow_inf_nan=False,
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        use_attribute_docstrings=True,
    )

    bot_model: str = ""
    """The chat model's name. Unset, the terminal chats with [the built-in model](models.md)."""
    bot_model_api: Annotated[ModelApi | None, AnyCaseOrUnset] = None
    """`chat`, `responses`, `anthropic`, `gemini` or `local`. Unset: `responses` for OpenAI, else `chat`."""
    bot_local_tools: bool = False
    """Give tools to the model of `local`. The default model is too small to use them."""
    openai_api_key: Key = NO_SECRET
    """The key for `chat` and `responses`. Optional with a base URL."""
    openai_base_url: Url = ""
    """Any OpenAI-compatible endpoint. Unset: OpenAI."""
    anthropic_api_key: Key = NO_SECRET
    """The key for `anthropic`."""
    anthropic_base_url: Url = ""
    """Its endpoint. Unset: Anthropic."""
    gemini_api_key: Key = NO_SECRET
    """The key for `gemini`."""
    google_api_key: Key = NO_SECRET
    """Used where `GEMINI_API_KEY` is not set."""
    google_gemini_base_url: Url = ""
    """The endpoint for `gemini`. Unset: Google."""
    bot_model_headers: Headers = {}
    """JSON of extra HTTP headers for the model's endpoint."""
    bot_model_params: Annotated[dict[str, Any], NoDecode, BeforeValidator(_json_object)] = {}
    """JSON added to every model request: temperature, an output cap, `enable_thinking`."""
    bot_model_timeout: float = Field(120, gt=0)
    """Seconds that the model may stay silent."""
    bot_outage_seconds: float = Field(900, ge=0)
    """How long a turn waits for a model that is away, before it offers Retry."""
    bot_fallback_model: str = ""
    """A model that takes over in an outage or a rate limit."""
    bot_fallback_api: Annotated[ServerApi | None, AnyCaseOrUnset] = None
    """Its API. Unset: the main model's, or with an endpoint of its own, chosen as for `BOT_MODEL_API`."""
    bot_fallback_base_url: Url = ""
    """Its endpoint. Unset: that API's usual one, with its key and, if shared, the main model's parameters."""
    bot_fallback_headers: Headers = {}
    """Its extra HTTP headers."""
    bot_fallback_api_key: Key = NO_SECRET
    """Its key."""
    bot_concurrency: int = Field(100, ge=1)
    """Model calls in flight per process."""
    bot_vision: bool = True
    """Whether to show images to the model."""

    bot_system_prompt: str = ""
    """Replaces the default system prompt."""
    bot_context_tokens: int = Field(32_000, ge=1000)
    """The model's window, for prompt and answer. Unset: what its profile or server says, else this."""
    bot_history_tokens: int = Field(8000, ge=50)
    """History budget per session. Older turns are folded into a summary."""
    bot_history_messages: int = Field(0, ge=0)
    """History budget in messages. 0: any number."""
    bot_keep_tool_details: bool = False
    """Keep clipped tool calls and results in history."""
    bot_max_steps: int = Field(20, ge=1)
    """Rounds of tool calls in one turn."""

    slack_bot_token: SecretStr = NO_SECRET
    """Slack's bot token, `xoxb-…`."""
    slack_app_token: SecretStr = NO_SECRET
    """Slack's app token, `xapp-…`, for Socket Mode."""
    slack_signing_secret: SecretStr = NO_SECRET
    """For Slack over HTTP, when there is no app token."""
    slack_api_url: Url = "https://slack.com/api/"
    """Another API root, such as GovSlack's."""
    discord_token: SecretStr = NO_SECRET
    """Discord's bot token."""
    discord_api_url: Url = ""
    """Another API root. The gateway's address then comes from it."""
    bot_discord_threads: bool = True
    """Open a thread for each conversation on Discord. Off: the channel is the session."""
    bot_name: str = "Twiceshy"
    """The bot's name, in the prompt and the Slack manifest."""
    bot_slash_command: Annotated[str, BeforeValidator(lambda name: name.lstrip("/").lower())] = Field(
        "memory", pattern=r"^[a-z0-9_-]{1,31}$"
    )
    """The slash command's name."""
    bot_require_mention: bool = False
    """Answer in threads only when addressed."""
    bot_language: Annotated[str, AfterValidator(lambda text: require_language(text) or ENGLISH)] = ENGLISH
    """The [language](language.md) of buttons and notices: `en`, `de`, `es`, `fr`, `ja`, `pt-BR` or `zh`."""
    bot_timezone: Annotated[str, AfterValidator(_check_timezone)] = ""
    """The zone of people whose own is not known. Unset: this machine's."""

    bot_admins: Names = ()
    """User or role ids with the [operator's rights](control.md#operators-and-admins), comma-separated."""
    bot_config: UserPath | None = None
    """Rules per channel, and who may use what. Unset: `twiceshy.toml`, if there is one."""
    bot_rate_limit: int = Field(30, ge=0)
    """Messages a minute per person. 0: no limit."""
    bot_daily_tokens: int = Field(5_000_000, ge=0)
    """Model tokens per person and UTC day. It limits operators and alerts only if you set it. 0: no limit."""

    bot_monthly_budget: float = Field(0, ge=0)
    """US dollars for the model in a UTC month. Operators are warned at 80%. 0: no limit."""
    bot_model_prices: Annotated[dict[str, Price], NoDecode, BeforeValidator(_parse_prices)] = {}
    """Dollars a million tokens, where the table lacks them: `{"MODEL": {"input": 1, "output": 4}}`."""
    bot_audit_days: float = Field(90, ge=0)
    """How long audit lines are stored. 0: they are only logged."""
    bot_tools: Names = ()
    """Comma-separated Python files or modules whose LangChain tools the bot gets."""
    bot_skills: Names = ()
    """Comma-separated folders of skills. Each skill is a folder in one of them, with a `SKILL.md`."""
    bot_disabled_tools: Names = ()
    """Tools to turn off, built-in ones too."""
    bot_tool_timeout: float = Field(60, gt=0)
    """Seconds that a tool may run."""
    bot_approve_tools: Names = ()
    """Tools that wait for Approve or Deny."""
    bot_approval_seconds: float = Field(900, gt=0)
    """How long a call waits for approval before it counts as denied."""
    bot_mcp_config: UserPath | None = None
    """A JSON file with `mcpServers`."""
    bot_fetch_allow: Names = ()
    """Hosts that `fetch_url` and MCP tools may open unasked. `fetch_url` reads them even if private."""
    bot_max_file_mb: float = Field(25, gt=0)
    """The largest attachment that is read."""

    bot_docs: Names = Field((), repr=False)
    """Documents to search, comma-separated: folders, sites, `git+URL` and `github:OWNER/REPO` for issues."""
    github_token: Key = NO_SECRET
    """Reads the issues in `BOT_DOCS`. Without one, GitHub allows 60 requests an hour."""
    github_api_url: Url = ""
    """The API of a GitHub Enterprise server, such as `https://github.example.com/api/v3`."""
    bot_search_channels: Annotated[Names, AfterValidator(_channel_ids)] = ()
    """Ids of channels to search, or `all` that the bot is in, private ones too. `dm` adds people's DMs."""
    bot_search_days: float = Field(365, ge=0)
    """How far back those channels' history is read."""
    bot_search_url: Annotated[SecretStr, AfterValidator(_postgres_url)] = NO_SECRET
    """PostgreSQL for the search index. Workers need it, as does searching channels with Redis."""

    bot_agent_id: str = "default-agent"
    """Bots that share this id and a store share what they know of failed calls."""
    bot_gate_log_only: bool = False
    """Log the gatekeeper's verdicts, but let every call run."""
    bot_gate_exempt: Names = ()
    """Tools that the gatekeeper never stops."""
    bot_block_threshold: float = Field(0.75, ge=0, le=1)
    """How similar a call must be to a failed one to be held. With `multilingual`, the default is 0.82."""

    bot_long_term_memory: bool = True
    """Keep facts about people across conversations."""
    bot_extract_after_seconds: float = Field(120, ge=0)
    """How long a session is idle before it is read for facts."""
    bot_embedder: str = ""
    """`multilingual`, a fastembed model, a folder, or a model at `BOT_EMBEDDER_URL`. Unset: MiniLM."""
    bot_embedder_url: Url = ""
    """An OpenAI-compatible embeddings endpoint."""
    bot_embedder_api_key: Key = NO_SECRET
    """Its key."""
    bot_session_idle_seconds: float = Field(0, ge=0)
    """Forget a session's history once it has been idle this long. 0: never."""
    bot_retention_days: float = Field(0, ge=0)
    """Expire history, summaries and facts at this age. 0: never."""

    bot_data_dir: UserPath = Field(default_factory=default_data_dir)
    """All embedded data. Unset: the user's data directory."""
    bot_encryption_key: EncryptionKey = NO_SECRET
    """[Encrypts what is stored](deploy.md#encryption). Without it, that data is lost: keep a copy."""
    bot_old_encryption_key: EncryptionKey = NO_SECRET
    """The key before a change, for `twiceshy memory encrypt` and for restoring an older backup."""
    redis_url: SecretStr = NO_SECRET
    """Keep everything in Redis instead of SQLite. Workers need it."""
    redis_verify_tls: bool = True
    """Turn off for a `rediss://` server with a self-signed certificate."""
    bot_catch_up_seconds: float = Field(86_400, ge=0)
    """After downtime, answer missed messages up to this age. 0: none."""
    bot_shutdown_seconds: float = Field(20, ge=0)
    """How long running turns may finish after SIGTERM."""
    port: int | None = Field(None, ge=1, le=65535)
    """Serves health, metrics, and Slack over HTTP."""
    bot_host: str = "0.0.0.0"
    """The address that `PORT` is bound to."""
    bot_public_url: Url = ""
    """Where a browser reaches `PORT` over HTTPS. A sign-in to an MCP server then ends on a page there."""
    bot_log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    """`debug`, `info`, `warning` or `error`."""
    bot_log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    """`text` or `json`."""

    @model_validator(mode="before")
    @classmethod
    def _strip_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}

    @model_validator(mode="before")
    @classmethod
    def _add_built_in_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if str(values.get("bot_model_api")).strip().lower() != "local":
            return values
        return values | {name: value for name, value in BUILT_IN_DEFAULTS.items() if not values.get(name)}

    def or_built_in_model(self) -> "Settings":
        """Someone who has named neither a model nor a platform is trying the bot out."""
        if self.bot_model or self.bot_model_api or self.openai_base_url or self.has_platform:
            return self
        unset = {
            name: value for name, value in BUILT_IN_DEFAULTS.items() if name not in self.model_fields_set
        }
        return self.model_copy(update=unset | {"bot_model_api": "local", "bot_model": BUILT_IN_MODEL})

    @property
    def model_gets_tools(self) -> bool:
        """The built-in model gets no tools by default, since so small a model claims calls it never made."""
        return self.bot_model_api != "local" or self.bot_local_tools

    def require_model(self) -> None:
        if self.bot_model_api == "local":
            return
        key_or_url = {
            "anthropic": self.anthropic_api_key or self.anthropic_base_url,
            "gemini": self.gemini_api_key or self.google_api_key or self.google_gemini_base_url,
        }.get(self.bot_model_api or "", self.openai_api_key or self.openai_base_url)
        if not self.bot_model or not key_or_url:
            raise SetupError(NO_MODEL_ERROR)

    @property
    def has_platform(self) -> bool:
        return bool(self.slack_bot_token or self.slack_app_token or self.discord_token)

    def require_platform(self) -> None:
        if (self.slack_app_token or self.slack_signing_secret) and not self.slack_bot_token:
            raise SetupError(
                "Slack also needs SLACK_BOT_TOKEN (xoxb-…). Set it, or remove the other SLACK_ settings."
            )
        if not self.has_platform:
            raise SetupError(
                "No platform is configured. Set SLACK_BOT_TOKEN or DISCORD_TOKEN, or run `twiceshy setup`."
            )

    def credentials(self) -> list[str]:
        """The values that must reach no log, prompt, reply or store."""
        secrets = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        urls = [value for name, value in self if name.endswith("_url") and isinstance(value, str)]
        urls += [
            self.redis_url.get_secret_value(),
            self.bot_search_url.get_secret_value(),
            *(os.environ[name] for name in os.environ if name.upper().endswith("_PROXY")),
        ]
        logins = [url.partition("://")[2].rpartition("@")[0] for url in urls]
        secrets += [unquote(login.partition(":")[2]) for login in logins]
        for found in filter(None, (re.match(r".*?://([^/]*)@", each) for each in self.bot_docs)):
            user, _, password = found[1].partition(":")
            # A token may stand in the name's place, with no password or a fixed one. A name is shorter.
            is_token = len(user) >= 20 and "ssh://" not in found[0] and password in ("", "x-oauth-basic")
            secret = user if is_token else password
            secrets += dict.fromkeys([secret, unquote(secret)])
        for url in (self.openai_base_url, self.bot_fallback_base_url):
            secrets += [value for name, value in parse_qsl(urlsplit(url).query) if SECRET_NAME.search(name)]
        for name, header in [*self.bot_model_headers.items(), *self.bot_fallback_headers.items()]:
            value = header.get_secret_value().rpartition(" ")[2]  # This drops a "Bearer" in front.
            # Other headers hold ordinary words, such as the bot's name.
            if SECRET_NAME.search(name) or re.fullmatch(r"(?=.*\d)[\w=+-]{20,}", value):
                secrets.append(value)
        # A shorter value is a placeholder, such as "ollama", that would be cut out of ordinary talk.
        return [value for value in secrets if len(value) >= 8]


NAMES = tuple(name.upper() for name in Settings.model_fields)


def load_settings() -> Settings:
    """Read the settings. This also puts .env into the environment, for proxies, MCP servers and tools."""
    values, problems = read_env_file()
    exported = {name.upper() for name, value in os.environ.items() if value}
    values = {name: value for name, value in values.items() if value and name.upper() not in exported}
    # In an ASCII locale the environment takes other text only as bytes, so the settings get it directly.
    os.environ.update({name: os.fsdecode(value.encode()) for name, value in values.items()})
    given: dict[str, Any] = {name.lower(): values[name] for name in NAMES if name in values}
    try:
        settings = Settings(**given)
    except ValidationError as error:
        problems += [f"{name}: {problem}" for name, problem in problems_in(error).items()]
    if problems:
        raise SetupError("Fix these in .env or the environment:\n  " + "\n  ".join(problems))
    return settings


def read_env_file() -> tuple[dict[str, str], list[str]]:
    """Return the values in .env, and a message for each line that cannot be read."""
    try:
        values, unreadable = env_file.read(NAMES)
    except UnicodeDecodeError:
        raise SetupError(".env is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read .env: {error.strerror}. Check its owner and mode.") from None
    form = "it should be NAME=value, with any quotes straight and closed, or start with #"
    return values, [f"line {number} of .env: {form}" for number in unreadable]


def problems_in(error: ValidationError) -> dict[str, str]:
    """Map each invalid setting to its problem. The rejected values are left out, as they may be secrets."""
    return {str(each["loc"][0]).upper(): each["msg"].removeprefix("Value error, ") for each in error.errors()}


def mistyped_names() -> Iterator[str]:
    """Yield a warning for each variable that looks like a mistyped setting."""
    given = {name.upper() for name, value in os.environ.items() if value}
    for name in sorted(given.difference(NAMES)):
        if name.startswith("BOT_"):
            meant = get_close_matches(name, NAMES, 1, 0)
        elif name.startswith(("OPENAI_", "SLACK_", "DISCORD_")):  # Other programs use these prefixes too.
            meant = get_close_matches(name, set(NAMES) - given, 1, 0.7)
        else:
            continue
        if meant:
            yield f"{name} is not a setting, and is ignored. Did you mean {meant[0]}?"
