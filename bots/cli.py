"""The `twiceshy` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from pathlib import Path
from typing import Any, NoReturn


def _session_name(name: str) -> str:
    if not 0 < len(name := name.strip()) <= 60 or not name.isprintable():
        raise argparse.ArgumentTypeError("a session's name has 1 to 60 printable characters")
    return name


def _parse_days(text: str) -> int:
    if not (text.strip().isdecimal() and 0 < int(text) <= 3650):
        raise argparse.ArgumentTypeError("give a whole number of days, from 1 to 3650")
    return int(text)


def parser() -> argparse.ArgumentParser:
    from importlib.metadata import version

    debugging = argparse.ArgumentParser(add_help=False)
    debugging.add_argument(
        "--debug-prompts",
        action="store_true",
        default=argparse.SUPPRESS,
        help="print exactly what the model receives, and each trim",
    )
    top = argparse.ArgumentParser(
        prog="twiceshy",
        description="An AI teammate for Slack and Discord. Without a command, it runs every platform that "
        "has tokens, and chats in the terminal when none has. Settings come from the environment or .env.",
        parents=[debugging],
    )
    top.add_argument(
        "--version", action="version", version=f"twiceshy {version('twiceshy')}", help="print the version"
    )
    top.add_argument("--no-worker", action="store_true", help="only take events in; workers run the turns")
    top.set_defaults(session="default")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    chat = commands.add_parser(
        "chat", help="chat in the terminal; piped input is one turn per line", parents=[debugging]
    )
    chat.add_argument(
        "--session", type=_session_name, default="default", metavar="NAME", help="the conversation to resume"
    )
    commands.add_parser("worker", help="run turns for a bot that shares REDIS_URL", parents=[debugging])
    commands.add_parser("setup", help="ask for the model and the platforms, check them, and write .env")
    commands.add_parser("doctor", help="check the settings against the live services")
    manifest = commands.add_parser("manifest", help="print the Slack app manifest")
    manifest.add_argument(
        "--http", metavar="URL", default="", help="the bot's public address, in place of Socket Mode"
    )

    gate = commands.add_parser(
        "gate", help="run an MCP server behind the gatekeeper, on stdio; needs no key and no settings"
    )
    gate.add_argument(
        "server", nargs=argparse.REMAINDER, metavar="-- COMMAND…", help="the server and its arguments"
    )
    gate.add_argument("--exempt", action="append", default=[], metavar="TOOLS", help="never stop these tools")
    gate.add_argument("--log-only", action="store_true", help="log the verdicts, but let every call run")
    gate.add_argument("--blocks", action="store_true", help="with no command: list the blocks and lessons")
    gate.add_argument("--lift", metavar="ID", help="with no command: remove a block or a lesson")

    report = commands.add_parser("report", help="print use, spend, ratings and open questions")
    report.add_argument("--days", type=_parse_days, default=30, metavar="N", help="how far back; default 30")
    report.add_argument("--json", action="store_true", help="as JSON")
    report.add_argument("--html", type=Path, metavar="FILE", help="as one page with charts, written to FILE")
    report.add_argument("--audit", action="store_true", help="print the audit lines instead, as JSON lines")

    cases = commands.add_parser(
        "eval",
        help="ask a file of questions, and check the answers; works while the bot runs",
        parents=[debugging],
    )
    cases.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a CSV file with the column question, and any of person, channel, source, contains and never",
    )
    cases.add_argument("--search-only", action="store_true", help="check the search's hits, and ask no model")

    sign_in = commands.add_parser("sign-in", help="sign in to an MCP server once, for everyone")
    sign_in.add_argument("server", metavar="SERVER", help="its name in the MCP file")
    sign_in.add_argument("--out", action="store_true", help="end that sign-in")

    memory = commands.add_parser("memory", help="see and remove stored data; works while the bot runs")
    actions = memory.add_subparsers(dest="action", metavar="ACTION", required=True)
    person: dict[str, Any] = {
        "metavar": "PERSON",
        "help": "a name, a user id, or a key that `memory show` lists",
    }
    actions.add_parser("show", help="list the people, or what is held about one").add_argument(
        "person", nargs="?", **person
    )
    actions.add_parser("export", help="print all that is held about a person, as JSON").add_argument(
        "person", **person
    )
    erase = actions.add_parser("erase", help="remove all that is held about a person")
    erase.add_argument("person", **person)
    erase.add_argument("--yes", "-y", action="store_true", help="do not ask first")
    blocks = actions.add_parser("blocks", help="list the blocked tool calls, or lift one")
    blocks.add_argument("lift", nargs="?", type=str.lower, choices=["lift"])
    blocks.add_argument("id", nargs="?", metavar="ID", help="the block to lift")
    actions.add_parser("decisions", help="what the gatekeeper stopped, and what other thresholds would have")
    damaged = actions.add_parser("damaged", help="check every record, and name those that cannot be read")
    damaged.add_argument("--delete", action="store_true", help="remove them for good")
    actions.add_parser("detach-index", help="stop requiring a search server that is gone")
    actions.add_parser("new-bot", help="hand the data to the bot that connects next, after a change of app")
    actions.add_parser("backup", help="write everything to a file").add_argument(
        "file", metavar="FILE", type=Path
    )
    restore = actions.add_parser("restore", help="load a backup, into SQLite or Redis")
    restore.add_argument("file", metavar="FILE", type=Path)
    restore.add_argument("--replace", action="store_true", help="discard what the store holds now")
    actions.add_parser("encrypt", help="encrypt existing data, or change its key; stop the bot first")
    return top


def main() -> NoReturn:
    # Ctrl-C exits directly for now: inside an import, KeyboardInterrupt can be swallowed or change type.
    on_interrupt = signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    arguments = parser().parse_args()
    if arguments.command == "gate":  # It runs in other people's projects, so it must not read their .env.
        from bots.gate_proxy.command import run_gate

        os._exit(run_gate(arguments))
    if sys.platform == "win32":  # The sandbox and the file reader need POSIX locks and limits.
        sys.exit("Twiceshy does not run on Windows itself. Use WSL or Docker.")
    from bots import logs
    from bots.heap import keep_heap_small
    from bots.settings import SetupError

    keep_heap_small()
    try:
        # Objects made by imports live for good, so garbage collection would only waste time on them.
        gc.disable()
        run = _load_command(arguments)
        gc.freeze()
        gc.set_threshold(20_000)  # Most of a turn's objects are freed before a collection is due.
        gc.enable()
        signal.signal(signal.SIGINT, on_interrupt)
        status = run()
    except SetupError as error:
        logs.say(str(error), logging.ERROR)
        status = 1
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 0
    except Exception:
        # The log gives the error's type and location. A traceback could quote a message or a key.
        logging.getLogger(__name__).critical("stopped by a bug", exc_info=True)
        status = 1
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    # A normal exit would wait for the thread of any sync tool that is still hanging.
    os._exit(status)


def _load_command(arguments: argparse.Namespace) -> Callable[[], int]:
    """Read the settings and import the command, which is returned ready to run."""
    import asyncio

    from bots import logs
    from bots.host import is_unattended
    from bots.settings import SetupError, load_settings, mistyped_names

    if arguments.command and arguments.no_worker:
        raise SetupError(f"--no-worker is for the listening bot, and does not go with `{arguments.command}`.")
    if arguments.command in ("setup", "doctor"):
        logging.disable(logging.ERROR)  # Their findings report the same errors, with the fix.
    if arguments.command == "setup":
        from bots.admin.setup import run_setup

        _forbid_tracing()
        return run_setup
    exported = dict(os.environ)
    settings = load_settings()
    is_server = arguments.command == "worker" or (
        not arguments.command and (settings.has_platform or arguments.no_worker or is_unattended())
    )
    chatty = is_server or "bot_log_level" in settings.model_fields_set
    logs.configure(
        settings.bot_log_level if chatty else "warning",
        as_json=settings.bot_log_format == "json",
        secrets=settings.credentials(),
        audited=chatty or arguments.command in ("memory", "sign-in"),
        debug_prompts="debug_prompts" in arguments,
    )
    if arguments.command == "doctor":
        from bots.admin.doctor import run_doctor

        _forbid_tracing()
        return lambda: run_doctor(settings.or_built_in_model())
    for warning in mistyped_names():
        logs.say(warning, logging.WARNING)
    if arguments.command == "manifest":
        from bots.admin.manifest import print_manifest

        return lambda: print_manifest(settings, arguments.http)
    if arguments.command == "report":
        from bots.admin.report import run_report

        return lambda: run_report(settings, arguments)
    if arguments.command == "eval":
        from bots.admin.evaluation.command import load_eval

        _forbid_tracing()
        return load_eval(settings, arguments.file, search_only=arguments.search_only)
    if arguments.command == "sign-in":
        from bots.admin.sign_in import run_sign_in

        return lambda: run_sign_in(settings, arguments.server, out=arguments.out)
    if arguments.command == "memory" and arguments.action == "encrypt":
        from bots.admin.encrypt import run_encrypt

        return lambda: run_encrypt(settings)
    if arguments.command == "memory":
        from bots.admin.data import run_memory

        return lambda: asyncio.run(run_memory(settings, arguments))
    if not is_server:
        settings = settings.or_built_in_model()
    settings.require_model()
    if is_server:
        settings.require_platform()
    if settings.bot_model_api == "local":
        from bots.admin import built_in_model

        if not built_in_model.prepare(settings):
            # Otherwise `setup` would take what came from .env for variables that override .env.
            os.environ.clear()
            os.environ.update(exported)
            return _load_command(parser().parse_args(["setup"]))

    from bots import process
    from bots.i18n import speaking

    _forbid_tracing()

    def run() -> int:
        if is_server:
            work = process.serve(
                settings, listens=arguments.command != "worker", works=not arguments.no_worker
            )
        else:
            work = process.chat(settings, arguments.session)
        with speaking(settings.bot_language):
            asyncio.Runner().run(work)  # The runner stays open, since closing it waits for hanging threads.
        return 0

    return run


def _forbid_tracing() -> None:
    """Turn LangSmith off. Leftover variables would make LangChain send it prompts, or fail every call."""
    import langsmith

    async def in_place(
        _default: object, context: Context, call: Callable[..., object], /, *args: Any, **kwargs: Any
    ) -> object:
        return context.run(call, *args, **kwargs)

    langsmith.configure(enabled=False)
    # Even when it is off, LangSmith would switch to a thread before and after each model or tool call.
    langsmith.set_runtime_overrides(aio_to_thread=in_place)
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):
        os.environ.pop(name, None)
