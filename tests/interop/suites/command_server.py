"""A server on the official Python SDK: on stdio, or with --http on a free loopback port."""

import signal
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("python-server", version="1.0.0", log_level="WARNING")


@server.tool()
async def total(numbers: list[int], context: Context, scale: int | None = None) -> int:
    """Adds numbers."""
    await context.report_progress(1, 2)
    return sum(numbers) * (scale or 1)


@server.tool()
def fail() -> str:
    """Always fails."""
    raise ToolError("out of paper")


@server.resource("greeting://{name}")
def greeting(name: str) -> str:
    """Greets someone."""
    return f"Hello, {name}"


@server.prompt()
def review(code: str) -> str:
    """Asks for a review."""
    return f"Review {code}"


if "--http" in sys.argv:
    # uvicorn raises the signal again once it has shut down.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
else:
    server.run()
