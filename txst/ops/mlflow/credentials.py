"""Keeping each registry's credentials from the others. MLflow has one set for a process, and sends it everywhere."""

import os
from urllib.parse import urlsplit

from mlflow.tracking.request_auth import registry as providers
from mlflow.tracking.request_auth.abstract_request_auth_provider import RequestAuthProvider
from requests import PreparedRequest
from requests.auth import AuthBase, HTTPBasicAuth

PROVIDER_VARIABLE, PROVIDER = "MLFLOW_TRACKING_AUTH", "txst"

Server = tuple[str, str | None, int | None]

_prefixes: dict[Server, str] = {}  # of the variables that hold each other server's credentials
_users_provider: dict[str, str] = {}


def keep_apart(uri: str, main_uri: str, prefix: str) -> None:
    """From now on the server at `uri` gets PREFIX_TOKEN, or PREFIX_USERNAME and PREFIX_PASSWORD, or nothing."""
    if not uri.startswith("http") or _server(uri) == _server(main_uri):
        return
    if not _prefixes:
        providers._request_auth_provider_registry.register(_Provider)
    _prefixes[_server(uri)] = prefix
    if (configured := os.environ.get(PROVIDER_VARIABLE, PROVIDER)) != PROVIDER:
        _users_provider[PROVIDER_VARIABLE] = configured
    os.environ[PROVIDER_VARIABLE] = PROVIDER


def users_environment() -> dict[str, str]:
    """The environment for a team's command, in which this module's auth provider is not registered."""
    others = {name: value for name, value in os.environ.items() if (name, value) != (PROVIDER_VARIABLE, PROVIDER)}
    return others | _users_provider


class _ByServer(AuthBase):
    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        if (prefix := _prefixes.get(_server(request.url or ""))) is None:
            auth = providers.fetch_auth(_users_provider[PROVIDER_VARIABLE]) if _users_provider else None
            return auth(request) if auth else request
        request.headers.pop("Authorization", None)
        user, password, token = (os.environ.get(f"{prefix}_{name}") for name in ("USERNAME", "PASSWORD", "TOKEN"))
        if user and password:
            return HTTPBasicAuth(user, password)(request)
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request


class _Provider(RequestAuthProvider):
    def get_name(self) -> str:
        return PROVIDER

    def get_auth(self) -> AuthBase:
        return _ByServer()


def _server(uri: str) -> Server:
    parts = urlsplit(uri)
    return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
