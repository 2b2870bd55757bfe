"""What other programs call our options. A command's own option of the same name always wins."""

import re

from taskctl.formats.times import parse_span

_PROSE = "--content --reason --note --message --next-action --description"
_ASSIGNEE = "--assigned-to-agent --assigned-to --to-agent --recipient --agentId"
# An option that a command lacks stands for the first of these that it has. Positional parameters count.
_SAME_OPTIONS = {
    "-m --message --msg --note --notes --reason --why --comment --text --content": _PROSE,
    "--answer --reply --response --question --resolution --feedback --result --context": _PROSE,
    "--summary": f"--done {_PROSE}",
    "-b --body --desc --details": f"--description {_PROSE}",
    "--description": "--name",
    "--append --append-notes": _PROSE,
    "--remove-dependency --remove-depends-on --remove-blocked-by": "--remove-dep",
    "--add-blocked-by": "--depends-on",
    "--add": "--add-tag",
    "--remove": "--remove-tag",
    "--test-command --test-cmd --check-command --check-cmd --verify": "--test",
    "--branch --base --base-branch --target-branch": "--land-on",
    "--name-only --shortstat": "--stat",
    "-F --body-file": "--description-file --content-file --note-file --reason-file",
    "-f --file --from-file": "--file --task-file --follow --output --path --description-file --content-file",
    "--prompt --instruction --system-prompt": "--message --instructions --description",
    "--name --subject": "--title",
    "--id": "--escalation-id --webhook-log-id --task-id --task-ids",
    "--task --task-id": "--task-id --task-ids --title",
    "--ids --tasks": "--task-id --task-ids",
    "--escalation": "--escalation-id",
    "-l --label --labels --tags": "--add-tag --tag",
    "--type --kind --provider": "--category --scheme --runner",
    "--backend --engine --harness --tool": "--runner",
    "--repo -R": "--path --project",
    "--dir --directory --path -C": "--path --cwd",
    "--review --review-by --reviewed-by": "--reviewer",
    "--prio --pri": "--priority",
    "--state": "--status",
    "-a --assign --assignee --assign-to --assigned --assigned-to --owner --for --user": _ASSIGNEE,
    "--to": f"{_ASSIGNEE} --status --path --output",
    "--agent --agent-id": "--agent --assigned-to-agent --author",
    "--author --creator": "--author --created-by --from-agent",
    "--by": "--author --from-agent --depends-on-task-id",
    "--after --blocked-by --depends-on --depends --dep --deps --on --needs --prerequisite --add-dep --add-dependency": (
        "--depends-on --depends-on-task-id --timeout-minutes"
    ),
    "--due --deadline --due-date --due-at --due-by --due-in --due-within": "--deadline --due-before",
    "--defer --defer-until --start --start-after --start-at --scheduled --snooze --wait": "--not-before",
    "--parent-id --parent-task --subtask-of --epic": "--parent",
    "--require --capability --capabilities --caps --skill --skills": "--capability --requires",
    "--time --duration --spent --time-spent --mins": "--minutes",
    "-S --search --grep --filter --match": "--query",
    "-L --max --count --last --tail --top --lines": "--limit --count --tail --usd",
    "-A --all": "--all --all-dead",
    "--no-assignee --unowned": "--unassigned",
    "--add-label --add-labels --add-tags": "--add-tag",
    "--remove-label --remove-labels --remove-tags --rm-tag --untag": "--remove-tag",
    "--add-assignee": _ASSIGNEE,
    "-r --reverse": "--descending",
    "--sort-by --order-by --order": "--sort",
    "--group-by --group": "--by",
    "--from": "--since --file",
    "--meta": "--metadata",
    "--task-title": "--title",
    "--choice --option": f"--option {_PROSE}",
    "--since --updated-since --changed-since --closed-since --completed-since --updated-after": "--since",
    "--cron --schedule --every --expr --recur --repeat --interval": "--schedule --expr",
    "--tz --timezone": "--tz",
    "--concurrency --parallel --jobs --workers --capacity --max-concurrent --max-tasks -n": "--concurrency --slots",
    "--recursive --children --subtasks --with-subtasks --include-subtasks": "--cascade",
    "-w --watch --stream": "--follow",
    "--once --until-empty --exit-when-empty --exit-when-idle": "--drain",
    "--input --tokens-in --prompt-tokens --in": "--input-tokens",
    "--tokens-out --completion-tokens": "--output-tokens",
    "--max-tokens --token-limit": "--tokens",
    "--dryrun --preview": "--dry-run",
    "--choices --options": "--option",
    "--usd --cost --cost-usd --amount --dollars --max-usd --max-cost --cap --budget --limit": "--usd --cost-usd",
    "--period --window": "--per --since",
    "-o --out --output-file": "--output --path --output-tokens",
    "--output": "--path --output-tokens",
    "--columns": "--fields",
}
MEANINGS = {typed: meant.split() for spellings, meant in _SAME_OPTIONS.items() for typed in spellings.split()}

# These add a remark. On a command that edits, they must not stand for an option that replaces what is stored.
_REMARKS = "-m --message --note --notes --reason --why --comment --append --append-notes --description"
MEANINGS_IN_AN_EDIT = MEANINGS | {
    typed: [flag for flag in MEANINGS[typed] if flag not in ("--message", "--description", "--name")]
    for typed in _REMARKS.split()
}

_OFTEN_CLEARED = ("due", "deadline", "parent", "reviewer", "tags", "description")
# A switch that stands for an option with a value.
WITH_A_VALUE = {
    "--mine": ("--assignee", "@me"),
    "--me": ("--assignee", "@me"),
    "--unassign": ("--clear", "assignee"),
    **{f"--{word}-{name}": ("--clear", name) for word in ("no", "clear") for name in _OFTEN_CLEARED},
    "--today": ("--since", "today"),
    "--yesterday": ("--since", "yesterday"),
    "--overnight": ("--since", "12h"),
    "--last-night": ("--since", "last night"),
    "--week": ("--since", "7d"),
    "--this-week": ("--since", "this week"),
    "--month": ("--since", "this month"),
    "--this-month": ("--since", "this month"),
    "--due-today": ("--due-before", "today"),
    "--due-soon": ("--due-before", "3d"),
    "--due-this-week": ("--due-before", "this week"),
    "--recent": ("--since", "7d"),
    **{f"--per-{period}": ("--per", period) for period in ("day", "week", "month")},
    **dict.fromkeys(("--requires-review", "--require-review"), ("--reviewer", "human")),
    "--daily": ("--per", "day"),
    "--weekly": ("--per", "week"),
    "--monthly": ("--per", "month"),
    "--failed": ("--status", "failed"),
    "--completed": ("--status", "done"),
    "--running": ("--status", "in_progress"),
    "--active": ("--status", "in_progress"),
    "--unanswered": ("--status", "open"),
    "--unresolved": ("--status", "open"),
    "--in-review": ("--status", "review"),
    **{f"--by-{name}": ("--by", name) for name in ("agent", "task", "project", "model", "date")},
    **{f"--{name}": ("--runner", name) for name in ("claude", "codex")},
}
# These ask for what happens anyway.
_NEEDLESS = {
    "-y --yes --no-input --non-interactive --no-pager --no-color --no-colour --plain --asc --ascending": "",
    "-f --force --confirm --hard --purge --permanent --permanently": "delete remove deregister revoke cancel",
    "--comments --history --full --verbose -v --long --details --all --deps --with-comments": "get",
    "--verbose -v --long --wide": "list status doctor",
    "--all": "export",
    "--next --ready --claim --any": "claim start",
    "--global --board --fleet": "set",
}


def is_needless(option: str, verb: str | None) -> bool:
    return any(option in typed.split() and (not verbs or verb in verbs.split()) for typed, verbs in _NEEDLESS.items())


def respellings(option: str, value: str) -> list[list[tuple[str, str | None]]]:
    """Other ways to say an option whose meaning depends on its value, the likeliest first."""
    if option in ("--hours", "--working-hours", "--work-hours") and (ends := re.fullmatch(r"(.+?) ?- ?(.+)", value)):
        return [[("--working-hours-start", ends[1]), ("--working-hours-end", ends[2])]]
    if option in ("--hours", "--days"):
        return [[(meant, value + option[2])] for meant in ("--minutes", "--since")]
    if option in ("--last", "--period", "--past") and parse_span(value.lower()):
        return [[("--since", value)]]
    if option in ("--last", "--period", "--past") and value in ("day", "week", "month"):
        return [[("--per", value)], [("--since", {"day": "1d", "week": "7d", "month": "30d"}[value])]]
    if period := re.fullmatch(r"--(?:per-)?(da|week|month)(?:y|ily|ly)?(?:-limit|-usd)?", option):
        return [[("--per", period[1].replace("da", "day")), ("--usd", value)]]
    if option == "--format" and value.lower() in ("text", "plain", "markdown", "md", "wide"):
        return [[("--table", None)]]
    if option in ("--options", "--choices"):
        return [[("--option", choice.strip()) for choice in value.split(",")]]
    if option == "--format":
        return [[(f"--{value.lower()}", None)]] if value.lower() in ("mermaid", "tree") else []
    if option in ("--order", "--direction") and value.lower() in ("asc", "desc"):
        return [[("--descending", None)] * (value.lower() == "desc")]
    if option in ("--sort", "--sort-by", "--order-by") and (key := re.fullmatch(_SORT_KEY, value.lower())):
        descends = key[1] == "-" or key[3] in ("-", "desc")
        return [[("--sort", key[2]), *[("--descending", None)] * descends]]
    return []


_SORT_KEY = r"([+-]?)([a-z_]+)[:, -]??(asc|desc|[+-])?"
VALUE_DECIDES = re.compile(
    r"--(hours|work(ing)?-hours|days|last|period|past|format|options|choices|order|direction|sort(-by)?|order-by"
    r"|(per-)?(day|daily|week|weekly|month|monthly)(-limit|-usd)?)"
)
