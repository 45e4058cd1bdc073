"""The Python ends of the gateway's suite.

Usage: gateway_peers.py serve, or gateway_peers.py legacy|modern URL FILE
"""

import sys

import anyio
from mcp import Client
from mcp.server.mcpserver import MCPServer
from mcp_types import TextContent


def shout(text: str) -> str:
    """Returns the text in capitals."""
    return text.upper()


async def use(era: str, url: str, file: str) -> None:
    """Prints the revision, the servers that have tools, and what one tool of each returns."""
    calls = {
        "everything__echo": {"message": "hi"},
        "files__read_text_file": {"path": file},
        "python__shout": {"text": "tea"},
    }
    async with Client(url, mode="auto" if era == "modern" else "legacy") as client:
        print(client.protocol_version)
        print(*sorted({tool.name.split("__")[0] for tool in (await client.list_tools()).tools}))
        for name, arguments in calls.items():
            [content] = (await client.call_tool(name, arguments)).content
            assert isinstance(content, TextContent)
            print(content.text)


if sys.argv[1] == "serve":
    server = MCPServer("python")
    server.add_tool(shout)
    server.run()
else:
    anyio.run(use, sys.argv[1], sys.argv[2], sys.argv[3])
