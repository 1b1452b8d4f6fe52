"""One server and one fleet on the same PostgreSQL, their users, and the faults that a seed deals them."""

import json
import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simulator.ledger import Ledger, check
from support.fleets import Cluster, Temporal
from support.servers import running
from support.serving import Served, until

from chaos.client import Broken, Client
from chaos.database import Database, ask

HERE = Path(__file__).parent
DRAIN_SECONDS = 25
SHAPES = [{"approvers": 2, "placed": False}, {"approvers": 4, "placed": True}]
WORKERS = {"worker": (), "queue's worker": ("--queue", "gpu")}


class Report(NamedTuple):
    accepted: dict  # runs and answers, by product
    longest_waits: dict  # for a result, by product: the seconds, and the request's key
    faults: Counter
    repeated: int  # nodes that were in flight when their process died, and began again
    violations: list


def storm(folder, *, seed, rounds, crashes, accepted):
    """Deal `rounds` of faults, each with that many `crashes` of PostgreSQL, over `accepted` runs and answers."""
    with ExitStack() as stack:
        dealt = _Storm(folder, stack, seed)
        dealt.run([fault for _ in range(rounds) for fault in dealt.round(crashes)], accepted)
        return dealt.report()


class _Storm:
    def __init__(self, folder, stack, seed):
        self.chance, self.ledger_file = random.Random(seed), folder / "ledger"
        self.faults, self.planned, self.threads, self.violations = Counter(), Counter(), [], []
        self.database, config = Database(stack), HERE / "langgraph.json"
        env = {"CHAOS_LEDGER": str(self.ledger_file), "PYTHONPATH": str(HERE.parent)}

        temporal = stack.enter_context(running(Temporal))
        self.fleet = Cluster(folder, temporal, self.database.create("fleet"), stack, config=config)
        self.fleet.env.update(env)
        self.workers = {self._new_worker(kind): kind for kind in ("worker", *WORKERS)}
        alone = Served(folder, "--config", str(config), db=self.database.create("server"), env=env)
        self.servers = {"server": stack.enter_context(alone), "fleet": self.fleet.server()}
        self.clients = {name: Client(server, self.ledger_file) for name, server in self.servers.items()}
        self.users = ThreadPoolExecutor(64)
        stack.callback(self.users.shutdown, wait=False, cancel_futures=True)

        calmly = partial(self.clients["server"].see_through, chance=random.Random(0))
        self.ends = [(shape, calmly(f"calm-{n}", {**shape, "seconds": 0})) for n, shape in enumerate(SHAPES)]

    def round(self, crashes):
        database, chance = self.database, self.chance
        killed = "server", "worker", chance.choice(["queue's worker", "fleet's server", "Temporal"])
        stopped = chance.choice(["server", "fleet's server", *WORKERS])
        faults = [
            *[("crash of PostgreSQL", database.crash)] * crashes,
            ("failover", database.fail_over),
            *((f"SIGKILL of {name}", partial(self._hit, name, signal.SIGKILL)) for name in killed),
            (f"SIGTERM of {stopped}", partial(self._hit, stopped, signal.SIGTERM)),
            ("silent connection", partial(database.silence, chance.choice([b"COMMIT", b"SELECT", b""]))),
        ]
        chance.shuffle(faults)
        return faults

    def run(self, faults, accepted):
        """Each fault comes in the middle of its share of the work. The fleet's is small, since it costs more CPU."""
        for number, (name, fault) in enumerate(faults, 1):
            before = self.planned["server"]
            if self.chance.random() < 0.35:
                self._start_thread("fleet")
            while self.planned["server"] == before or self.planned.total() < accepted * number / len(faults):
                self._start_thread("server")
            self._wait_for_the_server(self.chance.uniform(before, (before + self.planned["server"]) / 2))
            fault()
            self.faults[name] += 1
        for thread in self.threads:
            thread.result()

    def _wait_for_the_server(self, count):
        until(lambda: len(self.clients["server"].accepted) > count or self.violations, 600)

    def _start_thread(self, product):
        shape, undisturbed = self.chance.choice(self.ends)
        thread, chance = f"{product}-{len(self.threads)}", random.Random(self.chance.random())

        def use():
            try:
                order = {**shape, "seconds": chance.uniform(0, 0.15)}
                end = self.clients[product].see_through(thread, order, chance)
                Ledger.in_file(self.ledger_file, thread).ended(end, undisturbed)
            except Broken as error:
                self.violations.append(f"{thread}: {error}")

        self.planned[product] += 1 + shape["approvers"]
        self.threads.append(self.users.submit(use))

    def _hit(self, name, how):
        if name == "server":
            self._start_thread("server")
        else:
            for _ in range(3):
                self._start_thread("fleet")
        if name == "Temporal":
            self.fleet.temporal.restart(crash=True)
        elif name in WORKERS:
            worker = self._stop([worker for worker, kind in self.workers.items() if kind == name], how)
            del self.workers[worker]
            self.workers[self._new_worker(name).ready()] = name
        else:
            self._stop([self.servers["server" if name == "server" else "fleet"]], how).start()

    def _stop(self, programs, how):
        """The first of them in which a node begins, if one does soon."""
        signs = {program: Path(f"{self.ledger_file}.{program.process.pid}") for program in programs}
        for sign in signs.values():
            sign.unlink(missing_ok=True)
        began = time.monotonic()
        while not any(sign.exists() for sign in signs.values()) and time.monotonic() < began + 1:
            time.sleep(0.005)
        program = max(programs, key=lambda program: signs[program].exists())
        program.stop(how)
        if (
            how == signal.SIGKILL or time.monotonic() - began > DRAIN_SECONDS
        ):  # it had no time to store results
            Ledger.in_file(self.ledger_file, program.process.pid).cut()
        return program

    def _new_worker(self, kind):
        return self.fleet.worker("--drain-seconds", str(DRAIN_SECONDS), *WORKERS[kind])

    def report(self):
        repeated = 0
        for thread, entries in by_thread(self.ledger_file).items():
            self.violations += [f"{thread}: {kind}: {detail}" for kind, detail in check(entries)]
            begun = [entry[1] for entry in entries if entry[0] == "began" and "approve" not in entry[1]]
            repeated += len(begun) - len({*begun})
        for name, server in self.servers.items():
            stored = dict(ask(server.db, "SELECT run_id, status FROM rotonda_server_runs"))
            for run_id in self.clients[name].accepted:
                if (status := stored.pop(run_id, "lost")) != "success":
                    self.violations.append(f"{name}: the accepted run {run_id} is {status}")
            self.violations += [f"{name}: nobody was told of run {run_id}" for run_id in stored]
        accepted = {name: len(client.accepted) for name, client in self.clients.items()}
        waits = {name: max(client.waits) for name, client in self.clients.items()}
        return Report(accepted, waits, self.faults, repeated, self.violations)


def by_thread(ledger_file):
    """A cut is filed under its process's id, and goes to the threads of which that process finished a node."""
    threads, served_by = defaultdict(list), defaultdict(set)
    for name, entry in map(json.loads, ledger_file.read_bytes().splitlines()):
        for thread in served_by.pop(name, ()) if entry == ["cut"] else [name]:
            threads[thread].append(entry)
        if entry[0] == "finished":
            served_by[int(entry[1].rpartition("p")[2])].add(name)
    return threads
