"""The command groups, and how help arranges the commands."""

NOUNS = {
    "task": "Create, find and move tasks.",
    "dep": "Make tasks wait for one another.",
    "worklog": "Record work, and report on time spent.",
    "agent": "Register agents, set their hours, and check their health.",
    "project": "Give agents a Git repository to share.",
    "usage": "Record and report tokens and cost.",
    "budget": "Limit what the fleet may spend.",
    "escalation": "Raise and answer calls for help.",
    "rule": "Decide what escalates, to whom, and how often.",
    "handoff": "Pass a task to another agent, with what it needs to know.",
    "output": "Record agents' results, and check that they agree.",
    "contradiction": "Review and settle results that disagree.",
    "scheduler": "Run, install and inspect the scheduler.",
    "cron": "Wake agents on a schedule, and see all that is scheduled.",
    "template": "Create tasks on a schedule.",
    "webhook": "Inspect, test and replay incoming events.",
    "webhook-source": "Manage the senders of webhooks.",
    "webhook-template": "Turn incoming events into tasks.",
    "message": "Inspect the outbox, and send failed messages again.",
    "transport": "Inspect and test the ways in which messages leave this host.",
    "system": "Check the board's health and statistics.",
    "config": "Read and change the board's settings.",
    "permission": "Decide what each agent may do.",
    "token": "Manage tokens for the HTTP API.",
    "import": "Bring in tasks from other systems, or restore a backup.",
    "service": "Keep `taskctl up` running under systemd.",
    "db": "Inspect and upgrade the database.",
    "warm": "Inspect or stop the helper process that keeps calls quick.",
}

# The headings under which help lists a group's commands, the everyday ones first. "" is `taskctl` itself.
HELP_GROUPS = {
    "": {
        "Every day": "task status report escalation tui",
        "Run agents": "up work agent project usage budget pause resume",
        "For agents": "prime handoff dep worklog output contradiction whoami",
        "Work that arrives by itself": "template cron webhook webhook-source webhook-template",
        "Set up": "demo setup service config rule transport permission token completion",
        "Operate": "doctor serve scheduler message system backup import export db warm",
        "For programs": "call mcp events",
    },
    "task": {
        "Add and change": "create plan update assign unassign comment answer delete",
        "Find": "list get search ready mine why summary graph",
        "Work": "claim start done block cancel reopen status worktree wait",
        "Review": "logs diff approve reject runs comments history",
    },
}
