"""A change that names the version it saw is refused once that is stale."""

import pytest

from taskctl.errors import Conflict


def _managed(tool, change, **fields):
    def make(fleet):
        fleet.call("webhook_source_manage", action="create", name="ci")
        key = {"id": fleet.call(tool, action="create", name="First", **fields)["id"]}
        return (
            lambda: fleet.call(tool, action="get", **key),
            lambda value, **guard: fleet.call(tool, action="update", **key, **{change: value}, **guard),
        )

    return make


def _job(fleet):
    tool = "task_system_cron_manage"
    fleet.call(tool, action="create", name="poll", agentId="coder", schedule="every 1h", message="Look")
    return (
        lambda: fleet.items("task_system_cron_query", fields="*")[0],
        lambda value, **guard: fleet.call(tool, action="update", id=1, message=value, **guard),
    )


def _agent(fleet):
    fleet.agent("coder")
    return (
        lambda: fleet.call("agent_query", action="get", agent_id="coder"),
        lambda value, **guard: fleet.agent("coder", display_name=value, **guard),
    )


def _setting(fleet):
    zones = {"one": "Asia/Tokyo", "two": "Europe/Paris"}
    return (
        lambda: fleet.call("config_query", action="get", key="timezone"),
        lambda value, **guard: fleet.call("config_set", key="timezone", value=zones[value], **guard),
    )


def _permissions(fleet):
    groups = {"one": "system", "two": "tasks_read"}
    return (
        lambda: fleet.call("permission_query", action="get", agent_id="bot"),
        lambda value, **guard: fleet.call(
            "permission_manage", action="set", agent_id="bot", groups=groups[value], **guard
        ),
    )


KINDS = {
    "rule": _managed("escalation_rules_manage", "name", trigger_condition="blocked"),
    "template": _managed("task_template_manage", "name", schedule_expr="0 9 * * *", task_title_template="x"),
    "source": _managed("webhook_source_manage", "description"),
    "webhook template": _managed("webhook_template_manage", "name", source_id="ci", task_title_template="x"),
    "job": _job,
    "agent": _agent,
    "setting": _setting,
    "permissions": _permissions,
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_stale_edit_changes_nothing(fleet, kind):
    read, change = KINDS[kind](fleet)
    seen = read()["version"]
    change("one", if_version=seen)
    theirs = read()
    with pytest.raises(Conflict, match=r"has changed since you saw it|already exists"):
        change("two", if_version=seen)
    assert read() == theirs
    change("two", if_version=theirs["version"])
    assert read() != theirs


def test_new_means_that_it_must_not_exist(fleet):
    assert fleet.json("agent", "set", "coder", "--slots", 3, "--if-version", "new")["max_concurrent_tasks"] == 3
    again = fleet.cli("agent", "set", "coder", "--slots", 1, "--if-version", "new")
    assert again.exit_code == 5 and "coder already exists" in again.stderr


def test_a_value_recorded_after_the_look_is_not_accepted(fleet):
    for agent, value in (("coder", "PUT"), ("reviewer", "PATCH")):
        fleet.call("output_record", by=agent, key="verb", value=value)
    fleet.call("consistency_check")
    seen = fleet.json("contradiction", "get", 1)["version"]
    fleet.call("output_record", by="coder", key="verb", value="DELETE")
    settle = ("contradiction", "resolve", 1, "--accept", "coder", "--if-version")
    assert fleet.cli(*settle, seen).exit_code == 5
    assert fleet.json(*settle, fleet.json("contradiction", "get", 1)["version"])["accepted_value"] == "DELETE"
