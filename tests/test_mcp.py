"""`taskctl mcp`, driven by the official client, and permissions on every face."""

import json
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client
from mcp_types import INVALID_PARAMS, ListToolsResult

from taskctl.config.permissions import ALIASES, ANYONE, GROUPS
from taskctl.mcp.offer import offered_tools
from taskctl.tools.catalog import all_actions
from tests.harness import TASKCTL, eventually
from tests.serving import is_waiting, serving, token_for


@asynccontextmanager
async def mcp_session(fleet, *options, **variables):
    command = StdioServerParameters(command=TASKCTL, args=["mcp", *options], env=fleet.environment(**variables))
    with (fleet.home / "mcp.log").open("w") as errors:
        async with stdio_client(command, errors) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield session


async def call(session, tool, /, **arguments):
    result = await session.call_tool(tool, arguments)
    answer = json.loads(result.content[0].text)
    assert result.is_error == ("error" in answer)
    return answer


@pytest.fixture(params=["local", "remote"])
def coder(request, sqlite_fleet):
    """Opens a session for the agent `coder`."""
    sqlite_fleet.now = None
    if request.param == "local":
        yield mcp_session(sqlite_fleet, "--as", "coder")
    else:
        with serving(sqlite_fleet) as server:
            yield mcp_session(sqlite_fleet, **server.variables(token_for(sqlite_fleet, "coder")))


def test_the_official_client_takes_a_task_from_creation_to_done(sqlite_fleet, coder):
    async def work():
        async with coder as session:
            names = {tool.name for tool in (await session.list_tools()).tools}
            assert {"task_create", "task_claim", "webhook_query"} <= names
            assert not names & {"webhook_replay", "token_manage", "event_query"}
            async with anyio.create_task_group() as waits:
                waits.start_soon(session.call_tool, "task_claim", {"wait_seconds": 100})
                await anyio.to_thread.run_sync(eventually, lambda: is_waiting(sqlite_fleet, "coder"))
                waits.cancel_scope.cancel()
            await anyio.to_thread.run_sync(eventually, lambda: not is_waiting(sqlite_fleet, "coder"))
            assert (await call(session, "task_create"))["error"]["code"] == "invalid"
            with pytest.raises(MCPError, match="Did you mean task_create") as unknown:
                await session.call_tool("task_creat", {})
            assert unknown.value.code == INVALID_PARAMS

            task = await call(session, "task_create", title="Over MCP", assigned_to_agent="coder")
            claimed = await call(session, "task_claim")
            await call(session, "task_status", task_id=claimed["id"], status="done", run_id=claimed["run_id"])
            return task["id"]

    task = sqlite_fleet.get(anyio.run(work))
    assert (task["status"], task["created_by_agent"], len(task["runs"])) == ("done", "coder", 1)


def test_mcp_must_name_an_agent(sqlite_fleet):
    result = sqlite_fleet.cli("mcp")
    assert (result.exit_code, result.stdout) == (4, "")


def test_a_default_agents_tool_list_is_under_20_kb():
    listed = ListToolsResult.model_validate({"tools": offered_tools(ALIASES["task_ops"])})
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) < 20_000


def test_tools_say_whether_they_only_read_or_can_destroy():
    hints = {tool["name"]: tool["annotations"] for tool in offered_tools(GROUPS)}
    reading = {name for name, hint in hints.items() if hint["readOnlyHint"]}
    destructive = {name for name, hint in hints.items() if hint["destructiveHint"]}
    assert {"task_query", "task_system_cron_query", "webhook_test"} <= reading
    assert {"task_update", "task_dependencies", "agent_deregister", "webhook_source_manage"} <= destructive
    assert not reading & destructive
    assert not (reading | destructive) & {"task_create", "task_claim", "agent_inbox", "scheduler_run_cycle"}


def test_every_tool_against_every_group_on_every_face(sqlite_fleet):
    """Permission is checked before parameters, so an unknown one shows that a call got through, and changes nothing."""
    fleet, probe = sqlite_fleet, {"no_such_parameter": 1}
    calls = [(action, action.arguments(probe)) for action in all_actions()]
    batch = "".join(json.dumps({"tool": action.tool, "args": arguments}) + "\n" for action, arguments in calls)
    token = token_for(fleet, "probe")

    async def walk(server):
        async with mcp_session(fleet, "--as", "probe") as session:
            for group in GROUPS:
                fleet.call("permission_manage", action="set", agent_id="probe", groups=[group])
                by_cli = fleet.cli("call", "--batch", "--as", "probe", input=batch).stdout.splitlines()
                tools = (await session.list_tools()).tools
                offered = {
                    (tool.name, name)
                    for tool in tools
                    for name in tool.input_schema["properties"].get("action", {}).get("enum", ())
                } | {(tool.name, None) for tool in tools}
                for (action, arguments), line in zip(calls, by_cli, strict=True):
                    allowed = action.group in (group, ANYONE)
                    answers = [json.loads(line), server.call(token, action.tool, **arguments)[1]]
                    answers.append(await call(session, action.tool, **arguments))
                    expected = [allowed, allowed, allowed and action.listed]
                    codes = ["invalid" if let_in else "forbidden" for let_in in expected]
                    assert [answer["error"]["code"] for answer in answers] == codes, (group, action.tool, action.name)
                    assert ((action.tool, action.name) in offered) == expected[2], (group, action.tool, action.name)

    with serving(fleet) as server:
        anyio.run(walk, server)
