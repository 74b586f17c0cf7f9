"""Where `fetch_url` may connect."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from bots.settings import SetupError

GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Azure's host agent, and a reserved block that older Pythons call global.
NOT_PUBLIC = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet. An IPv4 address inside an IPv6 one counts as itself."""
    try:
        ip = ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip.is_global and ip in GLOBAL_UNICAST
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in NOT_PUBLIC)


class AllowList:
    """Entries are `host`, `host:port` or `*.domain`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._entries = [_parse(entry.strip()) for entry in entries]

    def __contains__(self, url: URL) -> bool:
        host = (url.raw_host or "").removesuffix(".")
        return any(
            port in (None, url.port) and (host.endswith(name[1:]) if name.startswith("*.") else host == name)
            for name, port in self._entries
        )


def _parse(entry: str) -> tuple[str, int | None]:
    address = entry.split("://")[-1]
    wildcard = "*." if address.startswith("*.") else ""
    try:
        url = URL("//" + address.removeprefix(wildcard))
        if url.raw_host and url.path_qs in ("", "/") and not set(url.raw_host) & set("* "):
            return wildcard + url.raw_host.removesuffix("."), url.explicit_port
    except ValueError:
        pass
    raise SetupError(
        f"BOT_FETCH_ALLOW: {entry} is not a host. "
        "Write wiki.example.com, localhost:8080 or *.example.com, with commas between them."
    )
