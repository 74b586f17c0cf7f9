"""`twiceshy setup`: asks for the model and the platforms, checks each live, and saves it in .env."""

import asyncio
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from bots import env_file
from bots.admin.checks import check_admins, check_platform, run_check
from bots.admin.encrypt import run_encrypt
from bots.admin.model_checks import NO_WINDOW_NOTE, check_model
from bots.admin.model_list import offered_models
from bots.admin.questions import ask, choose, confirm
from bots.app import ADAPTERS
from bots.features import search
from bots.findings import Finding
from bots.i18n.languages import ENGLISH, LANGUAGES, find_language
from bots.settings import (
    BUILT_IN_MODEL,
    DEFAULT_MODELS,
    NAMES,
    Settings,
    SetupError,
    problems_in,
    read_env_file,
)
from bots.storage import is_unused


class Provider(NamedTuple):
    url: str
    model: str
    hint: str
    api: str = ""  # It is empty for providers that use OpenAI's API.
    key: str = "OPENAI_API_KEY"


PROVIDERS = {
    "OpenAI": Provider("", DEFAULT_MODELS["OpenAI"], "Keys are at https://platform.openai.com/api-keys."),
    "Ollama": Provider(
        "http://localhost:11434/v1",
        DEFAULT_MODELS["Ollama"],
        "Start Ollama first, and pull a model that can call tools.",
    ),
    "DashScope": Provider(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        DEFAULT_MODELS["DashScope"],
        "A key works in one region. For mainland China, leave -intl out of the address.",
    ),
    "Claude": Provider(
        "",
        DEFAULT_MODELS["Claude"],
        "Keys are at https://platform.claude.com/settings/keys.",
        "anthropic",
        "ANTHROPIC_API_KEY",
    ),
    "Gemini": Provider(
        "",
        DEFAULT_MODELS["Gemini"],
        "Keys are at https://aistudio.google.com/apikey.",
        "gemini",
        "GEMINI_API_KEY",
    ),
    "other": Provider("", "", "Any OpenAI-compatible server will do. Its address mostly ends in /v1."),
    "built-in": Provider(
        "", BUILT_IN_MODEL, "It is small and gets no tools, so it is for trying out.", "local", ""
    ),
}
MAX_SHOWN_MODELS = 12
ADMIN_HELP = """
Those whom you name get your rights: they approve tools, lift blocks and get the budget's warnings. The owner
of a Discord application always has them. With none, a workspace's own admins manage its pins and report.
In Slack, a profile has Copy member ID. In Discord, turn on Developer Mode and right-click someone."""
SEARCH_HELP = """\
Documents can be a folder, a site (https://docs.example.com/), a repository (https://github.com/owner/repo,
or git+https://… on any host) or its issues (https://github.com/owner/repo/issues).
The bot keeps a copy of the messages in the channels that you name, so tell the people there. `all` is every
channel that it is in, private ones too, and `dm` lets people search their own DM with it."""


def run_setup() -> int:
    wizard = Wizard()
    try:
        return wizard.run()
    except (EOFError, KeyboardInterrupt) as stop:
        print()
        wizard.save_unfinished()
        print("Stopped early. What was saved stays in .env; run `twiceshy setup` again to go on.")
        return 1 if isinstance(stop, EOFError) else 130


class Wizard:
    def __init__(self) -> None:
        saved, _ = read_env_file()
        self._exported = {name: os.environ[name] for name in NAMES if os.environ.get(name)}
        self._values = {name: saved.get(name, "") for name in NAMES} | self._exported
        self._answers: dict[str, str] = {}  # These are the current step's answers, not saved yet.
        self._loop = asyncio.Runner()
        for name, value in saved.items():
            if name.upper().endswith("_PROXY") or name.startswith("SSL_"):
                os.environ.setdefault(name, value)

    def run(self) -> int:
        print(
            f"Answers are checked, and saved in {env_file.PATH.absolute()}. Enter takes what is in brackets."
        )
        self._fix_bad_values()
        found = self._step("Model", self._ask_model, check_model)
        if not self._value("BOT_ENCRYPTION_KEY") and is_unused(self._settings()):
            self._make_key()
        for adapter in ADAPTERS:
            if confirm(f"\nConnect {adapter.name.title()}?", adapter.is_on(self._settings())):
                print(adapter.setup_steps(self._settings()))
                self._step(adapter.name.title(), partial(adapter.ask, self), partial(check_platform, adapter))
        with suppress(EOFError):  # Piped answers may end before these optional questions.
            self._offer_search()
            self._ask_admins()
            self._ask_language()
        if unreadable := read_env_file()[1]:
            raise SetupError("\nBefore the bot can start, fix " + "\nand ".join(unreadable))
        self._settings().require_model()
        if NO_WINDOW_NOTE in found:
            self._ask_window()
        if not self._value("BOT_ENCRYPTION_KEY"):
            self._offer_to_encrypt()
        print("\nDone. `twiceshy` starts the bot, and `twiceshy doctor` checks everything.")
        return 0

    def save_unfinished(self) -> None:
        """Save a step that was cut short, unless unchecked answers would replace anything."""
        if self._answers and all(self._values[name] in ("", value) for name, value in self._answers.items()):
            self._save(self._answers)

    def _make_key(self) -> None:
        print("\nData will be encrypted. Keep a copy of the key in .env: without it, the data is lost.")
        self._save({"BOT_ENCRYPTION_KEY": secrets.token_hex(32)})

    def _offer_to_encrypt(self) -> None:
        """Offer to encrypt a store that already has data, as it does after a chat in the terminal."""
        print("\nThe stored data is not encrypted.")
        with suppress(EOFError):
            # Other machines may share a Redis, and they would stop until they have the key, too.
            if not self._value("REDIS_URL") and confirm("Make a key, and encrypt it now?", True):
                self._make_key()
                try:
                    run_encrypt(self._settings())
                except SetupError as error:
                    print(f"{error} Then run `twiceshy memory encrypt`.")
                return
        print("To encrypt it, stop the bot, set BOT_ENCRYPTION_KEY, and run `twiceshy memory encrypt`.")

    def _fix_bad_values(self) -> None:
        """Ask again for each value that the bot would refuse."""
        while True:
            try:
                self._settings()
                return
            except ValidationError as error:
                name, problem = next(iter(problems_in(error).items()))
            if name in self._exported or not self._values.get(name):
                raise SetupError(f"Fix {name} in the environment: {problem}.")
            print(f"\n{name} in .env is not valid: {problem}.")
            self._save({name: ask("Its new value, or Enter to remove it", secret=name.endswith("_KEY"))})

    def _step(
        self, subject: str, questions: Callable[[], object], check: Callable[[Settings], Awaitable[str]]
    ) -> str:
        """Ask and check until the operator keeps or skips the answers. Return the finding if it passed."""
        while True:
            found = ""
            questions()
            try:
                settings = self._settings()
            except ValidationError as error:
                for name, problem in problems_in(error).items():
                    print(Finding("FAIL", name, problem))
                self._answers = {}
                choice = choose("What now?", ("retry", "skip"), "retry")
            else:
                print("Checking…", flush=True)
                print(finding := self._loop.run(run_check(subject, check(settings))))
                found = finding.text if finding.level == "ok" else ""
                options = ("retry", "keep", "skip")
                choice = "keep" if finding.level == "ok" else choose("What now?", options, "retry")
            if choice == "keep":
                self._save(self._answers)
            if choice != "retry":
                self._answers = {}
                return found

    def _offer_search(self) -> None:
        if confirm("\nSearch your documents and channels?", search.is_configured(self._settings())):
            print(SEARCH_HELP)
            self._step("Search", self._ask_sources, search.check)
        is_unset = not (self._value("BOT_EMBEDDER") or self._value("BOT_EMBEDDER_URL"))
        if is_unset and confirm("\nDoes the team write in other languages than English?", False):
            print("Facts and search will use the multilingual embedder, which takes 200 MB more memory.")
            self._save({"BOT_EMBEDDER": "multilingual"})

    def _ask_language(self) -> None:
        """Only a team that writes in other languages is asked."""
        present = self._settings().bot_language
        if present == ENGLISH and self._value("BOT_EMBEDDER").lower() != "multilingual":
            return
        while True:
            answer = ask(f"\nLanguage of the bot's buttons and notices ({', '.join(LANGUAGES)})", present)
            if language := find_language(answer):
                break
            print(f"Type one of these: {', '.join(LANGUAGES)}.")
        if language != present:
            self._save({"BOT_LANGUAGE": language})
            if self._value("SLACK_BOT_TOKEN"):
                print("To translate Slack's menu too, paste `twiceshy manifest` into the app's App Manifest.")

    def _ask_admins(self) -> None:
        if any(adapter.is_on(self._settings()) for adapter in ADAPTERS):
            print(ADMIN_HELP)
            question = "Admins' user or role ids, with commas between them, or none"
            self._step("Admins", lambda: self._ask_or_none("BOT_ADMINS", question), check_admins)

    def _ask_or_none(self, name: str, question: str) -> None:
        present = self._value(name) or "none"
        may_hold_password = name == "BOT_DOCS" and "@" in present
        answer = ask(question, present, secret=may_hold_password)
        self._answers[name] = "" if answer.lower() == "none" else answer

    def _ask_sources(self) -> None:
        self._ask_or_none("BOT_DOCS", "Documents, with commas between them, or none")
        if re.search(r"(?i)github:|github\.com/[^/]+/[^/]+/issues", self._value("BOT_DOCS")):
            token = self._value("GITHUB_TOKEN")
            self._answers["GITHUB_TOKEN"] = ask("GitHub token that may read issues", token, secret=True)
        self._ask_or_none("BOT_SEARCH_CHANNELS", "Channel ids, all, dm, or none")
        if self._value("REDIS_URL") and self._value("BOT_SEARCH_CHANNELS"):
            url = self._value("BOT_SEARCH_URL")
            self._answers["BOT_SEARCH_URL"] = ask("PostgreSQL URL", url, secret=True)

    def _ask_model(self) -> None:
        old_url, api = self._value("OPENAI_BASE_URL"), self._value("BOT_MODEL_API").strip().lower()
        by_api = (name for name, each in PROVIDERS.items() if api and each.api == api)
        by_url = (name for name, each in PROVIDERS.items() if each.url == old_url)
        present = next(by_api, "") or next(by_url, "other")
        if "OPENAI_BASE_URL" in self._exported and not PROVIDERS[present].api:
            print("\nThe model's server is the one in the environment's OPENAI_BASE_URL.")
            name = present = "other"
            url = old_url
        else:
            name = choose("\nModel provider", list(PROVIDERS), present)
            print(PROVIDERS[name].hint)
            url = old_url if PROVIDERS[name].api else ""
            while name != "OpenAI" and not PROVIDERS[name].api and not url:
                url = ask("Address", old_url if name == present else PROVIDERS[name].url)
        provider = PROVIDERS[name]
        if name != present:
            self._answers["BOT_MODEL_API"] = provider.api
        if not provider.api:
            self._answers["OPENAI_BASE_URL"] = url
        if url != old_url:
            self._answers["OPENAI_API_KEY"] = ""  # One server's key is never sent to another.
        if name != "Ollama" and provider.key:
            self.secret(provider.key, "API key, if it needs one" if name == "other" else "API key")
        old_model = self._value("BOT_MODEL") if (name, url) == (present, old_url) else ""
        self._answers["BOT_MODEL"] = ask("Model", self._offer_models(provider, old_model))

    def _offer_models(self, provider: Provider, old_model: str) -> str:
        """Show what the provider lists, and give the model to propose."""
        usual, offered = old_model or provider.model, []
        if provider.api != "local":
            with suppress(ValidationError):  # The step's check says what is wrong with an answer.
                offered = self._loop.run(offered_models(self._settings(), usual))
        if not offered:
            return usual
        more = f", and {len(offered) - MAX_SHOWN_MODELS} more" if offered[MAX_SHOWN_MODELS:] else ""
        print(f"It offers {', '.join(offered[:MAX_SHOWN_MODELS])}{more}.")
        # A list can lack a name that works, such as an alias or an Azure deployment, so a chosen one stays.
        if old_model or usual in offered:
            return usual
        return offered[0] if usual or len(offered) == 1 else ""

    def _ask_window(self) -> None:
        default = str(self._settings().bot_context_tokens)
        print("\nThe model's server does not tell how many tokens fit in its context window.")
        with suppress(EOFError):  # Everything else is saved, and the default may do.
            while True:
                answer = re.sub(r"[,._ ]", "", ask("Its window, such as 8192 or 128k", default))
                answer = re.sub(r"(?i)k$", "000", answer)
                if re.fullmatch(r"[1-9][0-9]{3,8}", answer):
                    break
                print("Type a number of tokens, at least 1000.")
            if answer != default:
                self._save({"BOT_CONTEXT_TOKENS": answer})

    def text(self, name: str, question: str, default: str) -> str:
        self._answers[name] = ask(question, self._value(name) or default)
        return self._answers[name]

    def secret(self, name: str, question: str) -> str:
        answer = ask(question, self._value(name), secret=True).removeprefix(f"{name}=")
        self._answers[name] = "" if answer.lower() == "none" else answer
        return self._answers[name]

    def _value(self, name: str) -> str:
        return self._answers.get(name, self._values[name])

    def _settings(self) -> Settings:
        given: dict[str, Any] = {name.lower(): self._value(name) for name in NAMES if self._value(name)}
        # An empty answer must also override a value from the environment.
        given |= {name.lower(): self._value(name) for name in self._exported}
        return Settings(**given)

    def _save(self, answers: dict[str, str]) -> None:
        try:
            env_file.update(answers)
        except OSError as error:
            raise SetupError(f"Cannot write .env: {error.strerror}. Run this in a folder of yours.") from None
        print(f"Saved {', '.join(name for name, value in answers.items() if value) or '.env'}.")
        for name, value in answers.items():
            if self._exported.get(name, value) != value:
                print(f"The environment's {name} would override this. Run `unset {name}` before you start.")
        self._values |= answers
        self._answers = {}
