"""The MCP server. It holds no state, so a change of permissions holds from the next call."""

from collections.abc import Callable
from typing import Any

import anyio
import anyio.to_thread
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from taskctl import __version__
from taskctl.client.connect import connect_with_stop
from taskctl.errors import Forbidden, as_taskctl_error, did_you_mean
from taskctl.formats.jsonio import Json, dumps
from taskctl.mcp.offer import INSTRUCTIONS, offered_tools
from taskctl.tools.catalog import all_tools, resolve
from taskctl.tools.declaration import Action

# Apart from anyio's own threads, which read stdin, so that waiting calls cannot keep a cancellation from being read.
_MOST_CALLS = 200


def serve_stdio(agent: str, with_defaults: Callable[[Action, Json], Json]) -> None:
    """Returns when stdin closes."""
    anyio.run(_serve, agent, with_defaults)


async def _serve(agent: str, with_defaults: Callable[[Action, Json], Json]) -> None:
    threads = anyio.CapacityLimiter(_MOST_CALLS)

    async def call(tool: str, arguments: Json) -> Json:
        client, stop = connect_with_stop(agent)
        try:
            return await anyio.to_thread.run_sync(client.call, tool, arguments, abandon_on_cancel=True, limiter=threads)
        finally:
            # A cancelled wait must claim nothing.
            stop()

    async def list_tools(_context: Any, _request: Any) -> types.ListToolsResult:
        groups = (await call("board_info", {}))["groups"]
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in offered_tools(groups)])

    async def call_tool(_context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        if request.name not in all_tools():
            advice = did_you_mean(request.name, all_tools())
            raise MCPError(types.INVALID_PARAMS, f"There is no tool {request.name[:100]!r}. {advice}")
        try:
            action, given = resolve(request.name, request.arguments or {})
            if not action.listed:
                raise Forbidden(f"{' '.join(filter(None, [action.tool, action.name]))} is not offered over MCP")
            answer, failed = await call(action.tool, action.arguments(with_defaults(action, given))), False
        except Exception as error:
            answer, failed = as_taskctl_error(error).to_json(), True
        return types.CallToolResult(content=[types.TextContent(text=dumps(answer).decode())], is_error=failed)

    server = Server(
        "taskctl", version=__version__, instructions=INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
