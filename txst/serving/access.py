"""Who may use the server, and who may see its challenger."""

import ipaddress
import secrets
from dataclasses import dataclass

from fastapi import HTTPException
from starlette.datastructures import Headers


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    approver_token: str | None = None  # opens all that `token` does, and the challenger
    is_open: bool = False  # the user's word that anyone who reaches it may use it

    @property
    def is_private(self) -> bool:
        """Whether only this machine's own programs may call."""
        return not (self.token or self.is_open)

    def require_own_name(self, headers: Headers) -> None:
        """A web page can point its own host name at 127.0.0.1, and the browser then lets it read the replies."""
        host = headers.get("host", "localhost")
        if self.is_private and not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
            raise HTTPException(403, "With no token, this server answers only as localhost. Set TXST_SERVE_TOKEN.")

    def require_caller(self, headers: Headers) -> None:
        if self.token and not (_bears(headers, self.token) or _bears(headers, self.approver_token)):
            raise HTTPException(401, "This server needs its token, in the header `Authorization: Bearer TOKEN`.")
        if not self.token and _is_from_another_site(headers):
            raise HTTPException(403, "With no token, this server takes no requests from other sites' pages.")

    def is_approver(self, headers: Headers) -> bool:
        return self.is_private or _bears(headers, self.approver_token)


def _bears(headers: Headers, token: str | None) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return bool(token and scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode()))


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers send Sec-Fetch-Site only over HTTPS and to localhost. Other clients send neither header."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
