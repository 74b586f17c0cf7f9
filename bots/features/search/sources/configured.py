"""Turns the entries of BOT_DOCS into sources, and gives each its rules.

A kind of source is imported only if it is used.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from yarl import URL

from bots.features.search.sources.addresses import in_standard_form
from bots.features.search.sources.base import DocumentSource
from bots.features.search.sources.folder import Folder, expand_path
from bots.rules import FolderRules, Rules
from bots.settings import Settings, SetupError

# The last form is a login with no scheme before it, which must not be printed as a folder's name.
ADDRESS = re.compile(r"[a-z][\w+]+://|https?:|git\+|github:|git@|[^/\\:]+:[^/\\]*@", re.IGNORECASE)
SECOND_ADDRESS = re.compile(r"\s\S*(?:://|github:|git@)", re.IGNORECASE)
ISSUES_ADDRESS = re.compile(r"github: ?([\w-]+/[\w.-]+?)(?:\.git)?/?", re.IGNORECASE)
LOGIN = re.compile(r"(?<=://)[^/]*@")
# Where a password such as "12/ab" has a slash, the name before it would be taken for the host.
BROKEN_LOGIN = re.compile(r"://[\w-]+:\d*[/#][^@]*@[\w.-]+\.[a-z]{2,}(?:[:/]|$)", re.IGNORECASE)
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
FORMS_HINT = (
    "Write a site as https://docs.example.com/, a repository as git+https://host/owner/repo or "
    "git+ssh://git@host/owner/repo, and its issues as github:owner/repo. "
    "In a password, write / as %2F, # as %23, ? as %3F, a comma as %2C and a semicolon as %3B."
)


def configured_sources(settings: Settings, rules: Rules) -> list[DocumentSource]:
    entries = [each.strip("'\"<>") for each in settings.bot_docs]
    paths = [expand_path(each) for each in entries if not ADDRESS.match(each)]
    own = [settings.bot_data_dir, settings.bot_config or Path("twiceshy.toml"), settings.bot_mcp_config]
    left_out = (*filter(None, own), *paths)
    unique: dict[object, DocumentSource] = {}
    for number, entry in enumerate(entries, 1):
        if ADDRESS.match(entry):
            source = _remote_source(entry, number, settings)
            unique[source.address] = source
        else:
            unique[expand_path(entry).resolve()] = Folder(expand_path(entry), left_out)
    sources = list(unique.values())
    apply_rules(sources, rules.folders)
    return sources


def apply_rules(sources: Sequence[DocumentSource], tables: Mapping[str, FolderRules]) -> None:
    """Gives each source its `[docs."…"]` table. If this raises `SetupError`, nothing has changed."""
    given: dict[DocumentSource, FolderRules] = {}
    for written, table in tables.items() if sources else ():
        key = LOGIN.sub("", in_standard_form(written) or written)
        named = [each for each in sources if each.is_named(key)]
        named = named or [each for each in sources if each.name == key]
        # A mistyped name would leave its source open to everyone.
        if len(named) != 1 or named[0] in given:
            raise SetupError(
                f'[docs."{key}"] in twiceshy.toml must name one source of BOT_DOCS, once. '
                f"They are: {', '.join(each.address for each in sources)}"
            )
        given[named[0]] = table
    for source in sources:
        source.rules = given.get(source, FolderRules())


def copies_folder(settings: Settings) -> Path:
    return settings.bot_data_dir.absolute() / "repositories"


def _remote_source(entry: str, number: int, settings: Settings) -> DocumentSource:
    # An address that cannot be parsed is not repeated, since any part of it may be a password.
    unknown = SetupError(f"Entry {number} of BOT_DOCS is not an address that can be read. {FORMS_HINT}")
    if SECOND_ADDRESS.search(entry):
        raise SetupError(f"Entry {number} of BOT_DOCS holds several addresses. Put commas between them.")
    if BROKEN_LOGIN.search(entry):
        raise unknown
    entry = in_standard_form(entry)
    if found := ISSUES_ADDRESS.fullmatch(entry):
        from bots.features.search.sources.issues import Issues

        api_url = settings.github_api_url or "https://api.github.com"
        return Issues(found[1], api_url, settings.github_token.get_secret_value())
    is_repository = entry.lower().startswith("git+")
    try:
        url = URL(entry[4:] if is_repository else entry)
    except ValueError:
        raise unknown from None
    if url.query_string:
        raise SetupError(
            f"Entry {number} of BOT_DOCS has a query, after a question mark. Leave that out. "
            "A login goes before the host, as in https://name:password@host/."
        )
    if is_repository and url.scheme == "http" and url.host not in LOOPBACK_HOSTS:
        raise SetupError(f"Entry {number} of BOT_DOCS would fetch a repository unencrypted. Use git+https.")
    has_place = url.path.strip("/") and (url.scheme == "file") != bool(url.host)
    if is_repository and url.scheme in ("https", "http", "ssh", "file") and has_place:
        from bots.features.search.sources.repository import Repository

        # The copy cannot be encrypted, so under a key it lasts only while it is being read.
        return Repository(url, copies_folder(settings), not settings.bot_encryption_key.get_secret_value())
    if not is_repository and url.scheme in ("https", "http") and url.host:
        from bots.features.search.sources.site import Site

        return Site(url)
    raise unknown
