"""Programs as data: what they are made of, how they are drawn by lot, and how they read."""

import itertools
from dataclasses import dataclass, replace

# Each is in a program with this chance, so that most programs mix a few features closely.
FEATURES = {
    "async": 0.7,
    "fork": 0.5,
    "loop": 0.25,
    "command": 0.4,
    "send": 0.3,
    "subgraph": 0.4,  # as a node
    "shared_keys": 0.6,  # such a subgraph is given its parent's list, and may hand back the edited keys
    "call": 0.35,  # a subgraph that a node calls
    "memory": 0.3,  # checkpointer=True
    "task": 0.5,
    "gather": 0.6,  # in threads, if the program is sync
    "priced": 0.5,  # questions and arguments that name the state's amount
    "ask": 0.85,
    "catch": 0.15,
    "retry": 0.35,
    "handler": 0.15,
    "plain": 0.1,  # `def` nodes in an async program
    "tools": 0.06,
    "model": 0.08,
    "eager": 0.35,  # most of its graphs have that schedule
}
DEEPEST = 3


@dataclass(frozen=True)
class Ask:
    name: str
    priced: bool = False


@dataclass(frozen=True)
class Model:
    name: str


@dataclass(frozen=True)
class Call:
    name: str
    graph: "Graph"


@dataclass(frozen=True)
class Gather:
    """Runs chains side by side. If `patient`, it waits for all of them before it raises the first error."""

    chains: tuple
    patient: bool = False


@dataclass(frozen=True)
class Work:
    """A node, a `@task`, a tool or an error handler, by where it stands."""

    name: str
    body: tuple = ()
    subgraph: "Graph | None" = None  # the node is this graph, and has no body
    handler: "Work | None" = None  # the node always fails at its end, and this takes over
    retry: bool = False
    catches: bool = False
    priced: bool = False  # a task that has the amount for an argument
    plain: bool = False


@dataclass(frozen=True)
class Step:
    node: Work
    by: str = "edge"  # how it leads on: also "router" or "command"


@dataclass(frozen=True)
class Fork:
    """Chains of nodes, and a join after them."""

    branches: tuple


@dataclass(frozen=True)
class Spread:
    head: Work
    worker: Work
    width: int
    by: str = "router"


@dataclass(frozen=True)
class Tools:
    name: str
    calls: tuple
    retry: bool = False


@dataclass(frozen=True)
class Graph:
    stages: tuple
    rounds: int = 1
    memory: bool = False
    takes_list: bool = False
    returns_edits: bool = False
    eager: bool = False


@dataclass(frozen=True)
class Program:
    graph: Graph
    is_async: bool


@dataclass(frozen=True)
class _Place:
    """What is around a piece of program, and so what it may hold and still have one right outcome."""

    depth: int = 0
    has_amount: bool = True
    concurrent: bool = False  # with another run of the same code
    retried: bool = False
    looped: bool = False


def draw_program(random, without=frozenset(), always=frozenset()):
    features = {name for name, chance in FEATURES.items() if random.random() < chance} - without | always
    features |= {"fork"} - without if "eager" in features else set()
    is_async = "async" in features
    return Program(_Author(random, features, is_async).graph(_Place()), is_async)


class _Author:
    def __init__(self, random, features, is_async):
        self.random, self.features, self.is_async = random, features, is_async
        self.numbers = itertools.count(1)
        self.room = random.randint(2, 8) + 3 * ("eager" in features)  # in named parts

    def uses(self, feature, chance):
        return feature in self.features and self.random.random() < chance

    def name(self, kind):
        self.room -= 1
        return f"{kind}{next(self.numbers)}"

    def some(self, least, most, make):
        wanted = range(self.random.randint(least, most))
        return tuple(make() for count in wanted if count < least or self.room > 0)

    def graph(self, place, **options):
        rounds = 2 if not place.looped and self.uses("loop", 0.6) else 1
        place = replace(place, looped=place.looped or rounds > 1)
        return Graph(
            self.some(1, 3, lambda: self.stage(place)), rounds, eager=self.uses("eager", 0.85), **options
        )

    def stage(self, place):
        by = "command" if self.uses("command", 0.5) else "router"
        if self.uses("tools", 0.5):
            retry = self.uses("retry", 0.5)
            inside = replace(place, has_amount=False, concurrent=True, retried=place.retried or retry)
            return Tools(self.name("tools"), self.some(2, 3, lambda: self.work("tool", inside)), retry)
        if self.uses("send", 0.4):
            worker = self.node(replace(place, has_amount=False, concurrent=True))
            return Spread(Work(self.name("send")), worker, self.random.choice([1, 2, 2, 3]), by)
        if self.uses("fork", 0.5):
            return Fork(
                self.some(
                    2, 3, lambda: self.some(1, 2 + ("eager" in self.features), lambda: self.node(place))
                )
            )
        if self.uses("handler", 0.5):
            doomed = replace(self.work("node", place), catches=False)
            return Step(replace(doomed, handler=self.work("handler", place)), "command")
        node = self.node(place, alone=True)
        return Step(node, "edge" if node.subgraph or self.random.random() < 0.4 else by)

    def node(self, place, alone=False):
        retry = self.uses("retry", 0.5)
        place = replace(place, retried=place.retried or retry)
        if self.may_nest(place) and self.uses("subgraph", 0.5):
            name, shares = self.name("sub"), self.uses("shared_keys", 0.8)
            inner = self.graph(
                replace(place, depth=place.depth + 1),
                memory=not place.looped and self.may_remember(place),
                takes_list=shares,
                returns_edits=shares and alone and place.has_amount,
            )
            return Work(name, subgraph=inner, retry=retry)
        # A thread cannot be stopped, so that of a failed attempt could run beside the next attempt.
        plain = not place.retried and self.is_async and self.uses("plain", 0.4)
        return replace(self.work("node", place), retry=retry, plain=plain)

    def may_nest(self, place):
        return place.depth < DEEPEST and self.room > 0

    def may_remember(self, place):
        return not (place.concurrent or place.retried) and self.uses("memory", 0.6)

    def work(self, kind, place):
        name = self.name(kind)
        body = tuple(filter(None, self.some(0, 3, lambda: self.part(place))))
        if not body and self.uses("ask", 0.3):  # also when there is no room, so that siblings often both ask
            body = (self.ask(place),)
        return Work(name, body, catches=bool(body) and self.uses("catch", 0.5))

    def part(self, place):
        if self.may_nest(place) and self.features & {"task", "call", "model"} and self.uses("gather", 0.3):
            patient = "task" not in self.features or self.random.random() < 0.5
            inside = replace(place, concurrent=True)
            # Only tasks are waited for by a node that has ended, so only they may be left running.
            link = (lambda: self.callee(inside)) if patient else (lambda: self.task(inside))
            chains = self.some(2, 3, lambda: tuple(filter(None, self.some(1, 2, link))))
            return Gather(chains, patient) if all(chains) else None
        if self.uses("ask", 0.45):
            return self.ask(place)
        return self.callee(place)

    def ask(self, place):
        return Ask(self.name("ask"), place.has_amount and self.uses("priced", 0.6))

    def callee(self, place):
        if self.uses("model", 0.6):
            return Model(self.name("model"))
        if self.may_nest(place) and self.uses("call", 0.5):
            inside = replace(place, depth=place.depth + 1, has_amount=False)
            return Call(self.name("call"), self.graph(inside, memory=self.may_remember(place)))
        return self.task(place) if "task" in self.features else None

    def task(self, place):
        if place.has_amount and self.uses("priced", 0.2):
            return Work(self.name("task"), priced=True)
        if not self.may_nest(place):
            return Work(self.name("task"))
        retry = self.uses("retry", 0.3)
        # Tasks of one function may call the same subgraph at once.
        inside = _Place(place.depth + 1, False, True, place.retried or retry, place.looped)
        return replace(self.work("task", inside), retry=retry)


def parts_of(value):
    """The value and all that is in it."""
    yield value
    for inner in value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values():
        yield from parts_of(inner)


def outline(part):
    """The lines that show a piece of program."""
    match part:
        case Program(graph, is_async):
            return _block("async program" if is_async else "sync program", graph)
        case Graph():
            return [*(line for stage in part.stages for line in outline(stage))] + [
                f"({flag})" for flag in _flags(part) + [f"{part.rounds} rounds"] * (part.rounds > 1)
            ]
        case Step(node, by):
            return outline(node) + [f"then by {by}"] * (by != "edge")
        case Fork(branches):
            return _block("side by side, then join", *branches)
        case Spread(head, worker, width, by):
            return _block(f"{head.name} sends {width} by {by} to", worker)
        case Tools(name, calls, retry):
            return _block(f"{name}, a ToolNode" + " (retry)" * retry, *calls)
        case Gather(chains, patient):
            return _block("gather, waiting for all" if patient else "gather", *chains)
        case Call(name, graph):
            return _block(f"{name}, a subgraph", graph)
        case tuple():
            return _block("in turn", *part) if len(part) > 1 else outline(part[0])
    title = " ".join([part.name, *(f"({flag})" for flag in _flags(part))])
    if not isinstance(part, Work):
        return [title]
    lines = _block(title, *part.body, *filter(None, [part.subgraph]))
    return lines + (_block("which fails, and is handled by", part.handler) if part.handler else [])


def _flags(part):
    return [name for name, value in vars(part).items() if value is True]


def _block(title, *parts):
    return [title, *(f"    {line}" for part in parts for line in outline(part))]


def is_sound(program):
    """Whether a shrunk program is still one that could have been drawn, where that matters."""
    for part in parts_of(program):
        match part:
            case Step(Work(handler=Work()), by) if by != "command":
                return False
            case Gather(chains, False) if not all(isinstance(link, Work) for link in sum(chains, ())):
                return False
    return True
