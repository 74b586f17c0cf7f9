"""The operator's proxy, for clients that do not read the environment themselves."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """What HTTPS_PROXY, HTTP_PROXY and NO_PROXY say about an HTTP or WebSocket address."""
    address = urlsplit(url)
    proxy = getproxies().get({"ws": "http", "wss": "https"}.get(address.scheme, address.scheme))
    if not proxy or proxy_bypass(f"{address.hostname}:{address.port or ''}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
