"""What goes wrong, and when. Each fault says whether it found its victim."""

import json
import random
import subprocess
import time
from functools import partial

from tests.soak import family, hangs, programs, setbacks
from tests.soak.clients import BEAT_SECONDS, until_next_beat

# After the first round each is left alone for half the run, so that a leak has time to show.
_SPARED = (("kill the scheduler", "kill the helper"), ("kill the server",))


def decks(stage, writers, only):
    """Each deck is dealt by a thread of its own, so faults of different decks overlap."""
    outages = {"fill the disk": partial(_fill_disk, stage)}
    outages["freeze the lock's holder"] = partial(hangs.freeze_a_holder, stage)
    outages["suspend a writer"] = partial(hangs.suspend_a_writer, stage)
    if stage.postgres:
        outages["silence the connections"] = partial(hangs.silence_connections, stage)
        outages |= {f"restart PostgreSQL ({it})": partial(_restart, stage, it) for it in ("fast", "immediate")}
    daemons = {f"kill the {it}": lambda _, it=it: stage.daemons[it].kill() for it in ("scheduler", "server")}
    daemons |= {f"kill the {it}": partial(_kill_worker, stage.daemons[it]) for it in ("worker", "remote-worker")}
    daemons["kill the helper"] = lambda _: any(map(family.kill, stage.warm.helpers()))
    short_lived = {
        "kill a worker's program": partial(_kill_program, "work"),
        "kill a pushed agent": partial(_kill_program, "take_turn"),
        "kill a CLI writer": partial(_doom, writers),
    }
    freezes = {
        f"freeze the {it}": lambda _, it=it: stage.daemons[it].freeze(BEAT_SECONDS) for it in ("scheduler", "server")
    }
    freezes["freeze the worker"] = partial(_freeze_worker, stage.daemons["worker"])
    delays = {
        "take the provider down": partial(setbacks.take_the_provider_down, stage),
        "spend the budget": partial(setbacks.spend_the_budget, stage),
        "strand tasks": partial(setbacks.strand_tasks, stage),
    }
    # Each with its longest gap in seconds: outages stop everything, and a restart costs a second of CPU.
    every = [(outages, 30), (daemons, 8), (short_lived, 3), (freezes, 20), (delays, 25)]
    chosen = [({name: fault for name, fault in deck.items() if only in name}, gap) for deck, gap in every]
    return [(deck, gap) for deck, gap in chosen if deck]


def deal(ledger, deck, longest_gap, seconds, seed, stop):
    """Shuffled rounds for that long, and for longer if some fault has yet to strike."""
    chance, started = random.Random(f"{seed} {sorted(deck)}"), time.monotonic()
    gap, owed = min(longest_gap, seconds / (len(deck) + 1)), set(deck)
    while True:
        for name in chance.sample(sorted(deck), len(deck)):
            progress = (time.monotonic() - started) / seconds
            if progress >= 1 and not owed:
                return
            if name not in owed and (progress >= 1 or name in _SPARED[progress > 0.5]):
                # A deck may hold nothing else.
                if stop.wait(0.05):
                    return
                continue
            if stop.wait(max(0, gap - BEAT_SECONDS)) or stop.wait(until_next_beat(chance, spread=0.4)):
                return
            if deck[name](chance):
                owed.discard(name)
                ledger.note("fault", name=name)


def _fill_disk(stage, chance):
    """A database has some room in hand, so ballast is written until a write is refused."""
    try:
        with stage.fleet.spawn("call", "--batch", stdin=subprocess.PIPE) as batch:
            # It connects first, because PostgreSQL may take no new connection on a full disk.
            assert _write_ballast(batch, chance)
            stage.disk.fill()
            was_refused = not all(_write_ballast(batch, chance) for _ in range(200))
        time.sleep(chance.uniform(1, 2) * BEAT_SECONDS)
    finally:
        stage.disk.free()
        stage.revive_postgres()
    return was_refused


def _write_ballast(batch, chance):
    """Whether it was taken. Each takes the place of the last, and is random so that PostgreSQL cannot compress it."""
    update = {"action": "update", "id": "ballast", "description": chance.randbytes(100_000).hex()}
    print(json.dumps({"tool": "webhook_source_manage", "args": update}), file=batch.stdin, flush=True)
    error = json.loads(batch.stdout.readline()).get("error")
    assert not error or error["code"] == "unavailable", error
    return not error


def _restart(stage, mode, chance):
    stage.postgres.stop(mode)
    time.sleep(chance.choice([0, 0, 1, 2]) * BEAT_SECONDS)
    stage.postgres.start()
    return True


def _kill_worker(worker, _chance):
    """While it is running a program, if it does so within a beat."""
    _await_programs("work", worker.process.pid)
    return worker.kill()


def _freeze_worker(worker, _chance):
    """For longer than its leases last."""
    _await_programs("work", worker.process.pid)
    return worker.freeze(programs.LEASE_SECONDS + BEAT_SECONDS)


def _kill_program(role, chance):
    found = _await_programs(role, "self")
    return bool(found) and family.kill(chance.choice(found))


def _await_programs(role, parent):
    for _ in range(10 * BEAT_SECONDS):
        # A program's guard has the same last arguments.
        if found := [it for it in family.descendants(parent) if family.arguments(it)[3:5] == [programs.__name__, role]]:
            # So has a call that it has forked and not yet started.
            return sorted(set(found).difference(*map(family.children, found)))
        time.sleep(0.1)
    return []


def _doom(writers, chance):
    writer = chance.choice(writers)
    writer.survives.clear()
    return writer.survives.wait(2 * BEAT_SECONDS)
