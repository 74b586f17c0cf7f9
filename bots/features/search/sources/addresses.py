"""Accepts a repository's address in the forms that people copy it in."""

import re

SCP_ADDRESS = re.compile(r"(?:git\+)?(git@[\w.-]+):/?(.+)", re.IGNORECASE)
CLONE_ADDRESS = re.compile(r"(?:ssh://|https?://[^/]+/[^?#]*\.git/?(?:[@#]|$))", re.IGNORECASE)
# These hosts show repositories, so an address there is never crawled as a site.
FORGE_ADDRESS = re.compile(
    r"(?:git\+)?https?://(?P<login>[^/]*@)?(?:www\.)?"
    r"(?P<host>github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)"
    r"(?P<path>/[^?#]*|$)(?:\?[^#]*)?(?P<fragment>#.*)?",
    re.IGNORECASE,
)
FORGE_PATH = re.compile(
    r"(?P<project>/[^/]+/[^/]+|/.+?(?=/-/))(?:/-)?"
    r"(?:/(?P<issues>issues)|/(?P<wiki>wikis?)(?:/.*)?"
    r"|/(?:tree|src/branch|src)/(?P<branch>[^/]+)(?:/(?P<folder>.+))?)?"
)


def in_standard_form(entry: str) -> str:
    """Rewrites a repository's address as a browser or a clone button gives it.

    The result is empty for any other page of a host of repositories.
    """
    if found := SCP_ADDRESS.fullmatch(entry):
        return f"git+ssh://{found[1]}/{found[2]}"
    if not (forge := FORGE_ADDRESS.fullmatch(entry)):
        return f"git+{entry}" if CLONE_ADDRESS.match(entry) else entry
    host, path = forge["host"].lower(), forge["path"].rstrip("/")
    origin, fragment = f"git+https://{forge['login'] or ''}{host}", forge["fragment"] or ""
    fragment = fragment if fragment.startswith("#subdirectory=") else ""
    names_branch = "@" in "".join(path.split("/")[:3])
    # GitLab has groups within groups, and puts /-/ before its own pages.
    if names_branch or (host == "gitlab.com" and "/-/" not in path):
        return origin + path + fragment
    if not (page := FORGE_PATH.fullmatch(path)):
        return ""
    if page["issues"]:
        return f"github:{page['project'][1:]}" if host == "github.com" else ""
    if page["wiki"]:
        return f"{origin}{page['project']}.wiki.git" if host != "bitbucket.org" else ""
    branch = f"@{page['branch']}" if page["branch"] else ""
    return (
        origin
        + page["project"]
        + branch
        + (f"#subdirectory={page['folder']}" if page["folder"] else fragment)
    )
