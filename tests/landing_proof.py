"""Workers take dependent tasks through one repository while they and the landing are killed.

`make landing` runs it at full size, and the suite runs it small.
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.harness import TASKCTL, Fleet
from tests.postgres import PostgresServer
from tests.shop import CHECK, LANDED, NO_SETTINGS, Shop, git

# Tasks 1 and 2 conflict, as may every seventh. Tasks 3 and 4 pass alone and fail together. Task 5 is rejected once.
_AUTHOR = """
id=$TASKCTL_TASK
for needed in $(cat "$NOTES/needs-$id"); do [ -f "tasks/$needed" ] || echo "early $id" >> "$NOTES/seen"; done
mkdir -p tasks; echo "$id" > "tasks/$id"
if grep -q '^<<<<<<<' ledger; then echo conflict >> "$NOTES/seen"; sed -i '/^[<=>]\\{7\\}/d' ledger; fi
if [ "$id" -le 2 ] || [ $((id % 7)) = 0 ]; then grep -qx "$id" ledger || echo "$id" >> ledger; fi
case $id in 3) own=oil ;; 4) own=water ;; *) own= ;; esac
if [ -n "$own" ] && [ ! -f "instead-of-$own" ]; then
    touch "$own"
    if [ -f oil ] && [ -f water ]; then echo clash >> "$NOTES/seen"; mv "$own" "instead-of-$own"; fi
fi
if grep -q 'Rejected by critic'; then touch polished; fi
# Each of a pair waits for the other, so that neither starts from the other's work.
touch "$NOTES/wrote-$id"
[ "$id" -gt 4 ] || until [ -f "$NOTES/wrote-$((id + id % 2 * 2 - 1))" ]; do sleep 0.05; done
sleep 0.1
"""
_CRITIC = f"""
if [ "$TASKCTL_TASK" = 5 ] && [ ! -f polished ]; then exec {TASKCTL} task reject 5 --reason "Polish it"; fi
exec {TASKCTL} task approve "$TASKCTL_TASK"
"""
# Names the worker that is landing, and lingers so that it can be killed there.
_TELL = 'cut -d" " -f4 /proc/$PPID/stat >> {notes}/{moment}; sleep 0.2'


def prove_landing(fleet, workers, tasks, kills, seed=0, lease="10s", seconds=900):
    """Fails unless the promises of docs/projects.md hold. Counts what happened on the way."""
    chance, notes = random.Random(seed), fleet.home / "notes"
    shop = _set_up(fleet, notes, tasks, chance)
    before = shop.users_state()
    programs = {f"agent{number}": fleet.script("author", _AUTHOR) for number in range(workers)}
    for agent in programs:
        fleet.agent(agent, capabilities=["code"])
    programs["critic"] = fleet.script("critic", _CRITIC)

    def start(agent):
        flags = ("--as", agent, "--done-on-exit", "--lease", lease, "--backoff", "1s")
        variables = NO_SETTINGS | {"NOTES": str(notes)}
        options = {"cwd": fleet.home, "stdout": subprocess.DEVNULL, "stderr": None}
        return fleet.spawn("work", *flags, "--", programs[agent], variables=variables, **options)

    def landing_at(moment):
        pids = (notes / moment).read_text().split()
        (notes / moment).write_text("")
        return [agent for agent, worker in running.items() if str(worker.pid) in pids]

    # Each is due once so many tasks are done.
    moments = ("moving", "checking", "working")
    due = sorted((chance.randrange(tasks * 2 // 3), moments[number % 3]) for number in range(kills))
    running, killed, give_up_at = {}, Counter(), time.monotonic() + seconds
    try:
        running |= {agent: start(agent) for agent in programs}
        while (done := _count_done(fleet)) < tasks or shop.worktrees() or shop.task_branches():
            assert all(worker.poll() is None for worker in running.values()), "a worker died by itself"
            assert time.monotonic() < give_up_at, fleet.items("task_query", action="list", status="open", fields="*")
            assert fleet.items("escalation_query", status="pending") == [], "a person was needed"
            victims = {moment: landing_at(moment) for moment in moments[:2]}
            victims["working"] = [run["agent_id"] for run in fleet.items("run_query", live=True)]
            if kill := next((one for one in due if one[0] <= done and victims[one[1]]), None):
                victim = chance.choice(victims[kill[1]])
                running[victim].kill()
                running[victim].wait()
                running[victim] = start(victim)
                killed[f"kills while {kill[1]}"] += 1
                due.remove(kill)
            time.sleep(0.1)
    finally:
        for worker in running.values():
            worker.kill()
            worker.wait()
    assert shop.users_state() == before, "the user's checkout changed"
    assert killed["kills while moving"] + killed["kills while checking"], "the landing was never killed"
    return killed + _audit(shop, notes, tasks)


def _count_done(fleet):
    return fleet.call("task_query", action="list", status="done", limit=1, total=True)["total"]


def _set_up(fleet, notes, tasks, chance):
    notes.mkdir()
    for name in ("seen", "moving", "checking"):
        (notes / name).touch()
    shop = Shop(fleet, {"README": "A shop\n", "ledger": ""})
    shop.make_dirty()
    checking = _TELL.format(notes=notes, moment="checking")
    check = fleet.script("check", f'case "$PWD" in */check-*) {checking} ;; esac\n{CHECK}')
    shop.configure(f'[checks.slow]\ncommand = ["{check}"]', check="slow")
    moving = _TELL.format(notes=notes, moment="moving")
    (shop.root / ".git/hooks").mkdir()
    hook = fleet.script("hook", f'if [ "$1" = committed ] && grep -q {LANDED}; then {moving}; fi')
    hook.rename(shop.root / ".git/hooks/reference-transaction")
    fleet.set(max_runs_per_task=100)
    plan = []
    for task in range(1, tasks + 1):
        needs = chance.sample(range(1, task), chance.randrange(3)) if task > 5 else []
        (notes / f"needs-{task}").write_text(" ".join(map(str, needs)))
        fields = {"key": f"t{task}", "title": f"Task {task}", "project": "shop", "depends_on": [f"t{n}" for n in needs]}
        plan.append(fields | {"requires": ["code"], "reviewer": None if task % 5 else "critic"})
    assert [task["id"] for task in fleet.call("task_plan", tasks=plan)["items"]] == list(range(1, tasks + 1))
    return shop


def _audit(shop, notes, tasks):
    fleet, ids = shop.fleet, range(1, tasks + 1)
    merges = [line.split()[0] for line in shop.git("log", "--format=%H %s", LANDED).split("\n") if " Land task" in line]
    assert sorted(merges) == sorted(fleet.get(task)["landed_commit"] for task in ids), "a task did not land just once"
    assert {"polished", *(f"tasks/{task}" for task in ids)} < set(shop.files())
    ledger = sorted(map(int, shop.git("show", f"{LANDED}:ledger").split()))
    assert ledger == [task for task in ids if task <= 2 or task % 7 == 0]

    tips, copy = shop.git("reflog", "--format=%H", LANDED).split(), fleet.home / "copy"
    git(fleet.home, "clone", "--quiet", "--shared", shop.root, copy)
    for tip in tips:
        git(copy, "checkout", "--quiet", tip)
        assert subprocess.run(["sh", "-c", CHECK], cwd=copy).returncode == 0, f"{tip} fails the check"
        assert "<<<<<<<" not in (copy / "ledger").read_text()

    seen = Counter((notes / "seen").read_text().splitlines())
    assert set(seen) == {"conflict", "clash"}, seen
    outcomes = Counter(f"runs {run['outcome']}" for run in fleet.items("run_query"))
    assert outcomes["runs rejected"] == 1
    return seen + outcomes + Counter({"moves of the landing branch": len(tips) - 1})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("workers", 8), ("tasks", 50), ("kills", 18), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--engine", action="append", choices=("sqlite", "postgresql"), help="Default: both.")
    options = vars(parser.parse_args())
    for name in [name for name in os.environ if name.startswith(("TASKCTL_", "OPENCLAW_"))]:
        del os.environ[name]
    os.environ["TASKCTL_WARM"] = "0"
    for engine in options.pop("engine") or ("sqlite", "postgresql"):
        with ExitStack() as stack:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="taskctl-landing-")))
            url = stack.enter_context(PostgresServer()).create_database("board") if engine == "postgresql" else None
            started, counts = time.monotonic(), prove_landing(Fleet(home, url, now=None), **options)
            print(f"{engine}: {options['tasks']} tasks landed once each in {time.monotonic() - started:.0f} s")
            print("".join(f"  {number:>4} {what}\n" for what, number in sorted(counts.items())), end="", flush=True)


if __name__ == "__main__":
    main()
