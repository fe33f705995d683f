"""A server that needs a login, behind the official Python SDK's own authorization server.

    oauth_server.py [CERTIFICATE KEY]

It listens on loopback and prints its address. Files in the current folder steer it and record what it does:

    events    gains a line for each registration, consent and refresh
    expire    if it exists, all access tokens end; it is then deleted
    revoke    the same, for refresh tokens too
    decline   while it exists, the person says no
"""

import secrets
import socket
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizeError,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken


def record(event):
    with open("events", "a") as events:
        print(event, file=events)


def is_ordered(name):
    ordered = Path(name).exists()
    Path(name).unlink(missing_ok=True)
    return ordered


class Provider:
    def __init__(self):
        by_hand = OAuthClientInformationFull(
            client_id="by-hand",
            client_secret="hush",
            token_endpoint_auth_method="client_secret_basic",
            redirect_uris=[f"http://127.0.0.1:{Path('port').read_text()}/callback"] if Path("port").exists() else None,
            scope="notes",
        )
        self.clients, self.codes, self.access, self.refresh = {"by-hand": by_hand}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        record("registered")
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if Path("decline").exists():
            record("declined")
            raise AuthorizeError("access_denied", "the person said no")
        record("consented")
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **params.model_dump(exclude={"state"})
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(code)

    async def load_refresh_token(self, client, token):
        # It works once, as OAuth 2.1 has it for a client without a secret.
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, token, scopes):
        record("refreshed")
        return self.issue(token)

    async def load_access_token(self, token):
        if is_ordered("revoke"):
            self.refresh.clear()
            self.access.clear()
        if is_ordered("expire"):
            self.access.clear()
        return self.access.get(token)

    def issue(self, grant):
        terms = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        access, refresh = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        self.access[access] = AccessToken(token=access, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)


bound = socket.create_server(("127.0.0.1", 0))
tls = dict(zip(["ssl_certfile", "ssl_keyfile"], sys.argv[1:]))
origin = f"{'https' if tls else 'http'}://127.0.0.1:{bound.getsockname()[1]}"
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    validate_token_resource=True,
    required_scopes=["notes"],
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("notes", log_level="ERROR", auth=settings, auth_server_provider=Provider())


@server.tool()
def note() -> str:
    return "water the plants"


print(f"{origin}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error", **tls)).run([bound])
