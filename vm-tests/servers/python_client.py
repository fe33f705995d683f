"""Takes the official Python client through a server, on each of several routes at once.

    python_client.py TOUR ROUTES

ROUTES is a JSON list of {command} or {url}, each with the client's `mode` and the `folder` that its server works in.
It prints a list with what the client saw on each.
"""

import asyncio
import json
import sys
from typing import Any

import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client import session
from mcp.client.sse import sse_client

Json = dict[str, Any]
SECONDS = 90
# Every route starts at once. On a busy machine the usual 10 s run out, and the client falls back to the handshake.
session.DISCOVER_TIMEOUT_SECONDS = SECONDS


class Tour:
    def __init__(self, client: Client, folder: str) -> None:
        self.client, self.folder = client, folder
        self.seen: Json = {"revision": client.protocol_version}

    async def call(self, tool: str, label: str = "", **arguments: object) -> None:
        try:
            self.seen[label or tool] = await self.client.call_tool(tool, arguments)
        except MCPError as error:
            self.seen[label or tool] = error.error

    async def filesystem(self) -> None:
        notes = f"{self.folder}/docs/notes.txt"
        await self.call("create_directory", path="docs")
        await self.call("write_file", path=notes, content="żółć\r\nold\n")
        await self.call("edit_file", path="docs/notes.txt", edits=[{"oldText": "old", "newText": "new"}])
        await self.call("read_text_file", path=notes)
        await self.call("read_media_file", path=notes)
        await self.call("read_multiple_files", paths=[notes, "missing"])
        await self.call("move_file", source=notes, destination="docs/moved.txt")
        await self.call("read_text_file", "missing", path=notes)
        for tool in ["list_directory", "list_directory_with_sizes", "directory_tree"]:
            await self.call(tool, path="docs")
        await self.call("search_files", path=self.folder, pattern="**/*.txt")
        await self.call("list_allowed_directories")

    async def git(self) -> None:
        calls: dict[str, Json] = {
            "git_status": {},
            "git_diff_unstaged": {},
            "git_create_branch": {"branch_name": "topic"},
            "git_checkout": {"branch_name": "topic"},
            "git_add": {"files": ["README"]},
            "git_diff_staged": {},
            "git_commit": {"message": "Say more"},
            "git_diff": {"target": "main"},
            "git_log": {},
            "git_branch": {"branch_type": "local"},
            "git_reset": {},
            "git_show": {"revision": "missing"},
        }
        for tool, arguments in calls.items():
            await self.call(tool, repo_path=self.folder, **arguments)

    async def everything(self) -> None:
        await self.call("get-sum", a=2, b=3)
        await self.call("get-structured-content", location="Chicago")

    async def sdk(self) -> None:
        # The first call comes before any list has told of the header.
        await self.call("locate", region="north")
        await self.call("locate", "encoded", region=" Zürich\n")
        await self.call("greet")
        steps = self.seen["progress"] = []

        async def note(progress: float, total: float | None, message: str | None) -> None:
            steps.append(progress)

        self.seen["count"] = await self.client.call_tool("count", progress_callback=note)
        self.seen["resource"] = await self.client.read_resource("note://today")
        await self.call("missing")
        if self.client.protocol_version >= "2026":
            async with self.client.listen(resource_subscriptions=["note://today"]) as changes:
                await self.call("announce")
                self.seen["change"] = repr(await anext(aiter(changes)))


async def give_name(context: object, params: object) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def travel(tour: str, route: Json) -> Json:
    if "command" in route:
        program, *arguments = route["command"]
        server = StdioServerParameters(command=program, args=arguments)
    else:
        server = sse_client(route["url"]) if route["url"].endswith("/sse") else route["url"]
    async with Client(server, mode=route["mode"], elicitation_callback=give_name) as client:
        traveller = Tour(client, route.get("folder", ""))
        await getattr(traveller, tour)()
        seen = traveller.seen | {"tools": await client.list_tools(), "server": client.server_info}
    text = json.dumps(seen, default=lambda model: model.model_dump(mode="json", by_alias=True, exclude_none=True))
    return json.loads(text.replace(route["folder"], "FOLDER") if "folder" in route else text)


async def main() -> None:
    async with asyncio.timeout(SECONDS):
        print(json.dumps(await asyncio.gather(*(travel(sys.argv[1], route) for route in json.loads(sys.argv[2])))))


asyncio.run(main())
