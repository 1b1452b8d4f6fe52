"""Generates graphs, and scripts of calls on them, as plain data. A feature that is off has no key.

The first option of every choice is the plainest, so that Hypothesis shrinks towards it.
"""

from functools import cache

from hypothesis import strategies as st

END = "__end__"
NAMES = "dbeac"  # not in alphabetical order, since the order of writes goes by name


@st.composite
def cases(draw):
    return Generator(lambda options: options[draw(_below(len(options)))]).case()


@cache
def _below(count):
    return st.integers(0, count - 1)


def _present(**features):
    return {name: value for name, value in features.items() if value}


class Generator:
    def __init__(self, pick):
        self.pick = pick

    def one_in(self, count):
        return self.pick(range(count)) == count - 1

    def some(self, options, most):
        return [*dict.fromkeys(self.pick(options) for _ in range(1 + self.pick(range(most))))]

    def case(self):
        graph = self.graph(depth=0, sent=False)
        names = [*graph["nodes"]]
        unsaved = self.one_in(12)
        script = [{"do": "input", **self.how()}]
        script += [self.call(names) for _ in range(0 if unsaved else self.pick([1, 2, 3, 4, 5]))]
        return _present(graph=graph, script=script, unsaved=unsaved, on_exit=self.one_in(10))

    # Graphs

    def graph(self, depth, sent):
        names = NAMES[: self.pick([1, 2, 2, 3] if depth else [1, 2, 3, 3, 4, 4, 5])]
        nodes = {name: self.node(names, at, depth) for at, name in enumerate(names)}
        router = self.one_in(6) and self.router(names, names)
        graph = _present(
            nodes=nodes,
            edges=not router and (self.some(names, 3) if self.one_in(3) else [names[0]]),
            router=router,
            joins=len(names) > 2 and self.one_in(3) and [[self.some(names[:-1], 3), self.pick(names[1:])]],
            before=self.one_in(8) and [self.pick(names)],
            after=self.one_in(10) and [self.pick(names)],
        )
        # LangGraph starts a deferred node beside Sends, and beside a deferred node that leads to it.
        for node in [node for node in nodes.values() if "defer" in node][0 if "'>" in repr(graph) else 1 :]:
            del node["defer"]
        for name, node in nodes.items():
            if depth < 2 and self.one_in(8 if depth else 6):
                self.nest(node, depth, sent or f"'>{name}'" in repr(graph))
        return graph

    def node(self, names, at, depth):
        later = names[at + 1 :]
        fails = self.one_in(9) and self.pick([1, 2, 3, 8, 9])
        return _present(
            writes=self.pick(["log"] * 9 + ["", "", "last", "both", "both", "twice", "overwrite"]),
            edges=later and not self.one_in(5) and (self.some(later, 2) if self.one_in(3) else [later[0]]),
            router=self.one_in(5) and self.router(names, later),
            goto=self.one_in(7) and self.router(names, later),
            parent=depth and self.one_in(10) and self.pick([[END], [NAMES[0]]]),
            defer=self.one_in(4),
            asks=self.one_in(4) and self.pick([1, 1, 2]),
            custom=self.one_in(6),
            fails=fails,
            retry=fails and self.one_in(3),
            handler=fails and self.one_in(3) and [self.pick([END, *later])],
        )

    def nest(self, node, depth, sent):
        """Calls of one subgraph that keeps its state would race, so no `Send` leads to such a one."""
        node["subgraph"] = self.graph(depth + 1, sent)
        node["calls"] = self.pick([0, 0, 1, 1, 2])  # 0: the subgraph is the node
        node["checkpointer"] = self.pick([None, None, None, False, None if sent else True])

    def router(self, names, later):
        """Where to go while the log is short, and where then. `>name` is a `Send`."""
        onwards = [END, *later, *(f">{name}" for name in later)]
        targets = self.some([*names, *onwards], 3)
        if later and self.one_in(4):
            targets += [f">{self.pick(later)}"] * 2
        return [targets, [self.pick(onwards)]]

    # Scripts

    def call(self, names):
        do = self.pick(
            ["onward"] * 6 + ["input", "none", "answer", "by_id", "command", "replay", "replay"]
            + ["update", "update", "fork", "fork", "bulk"]
        )  # fmt: skip
        call = {"do": do}
        if do in ("replay", "fork"):
            call["back"] = self.pick(range(6))
        if do in ("update", "fork"):
            special = [END, "__start__", "__input__", "__copy__"]
            as_node = self.pick([None, None, self.pick(names), self.pick([*names, *special])])
            return call | _present(as_node=as_node, empty=self.one_in(5) or as_node in (END, "__copy__"))
        if do == "bulk":
            return call | {"steps": [self.some(names, 2) for _ in range(self.pick([1, 2]))]}
        if do == "command":
            goto = self.one_in(2) and [self.pick(["", ">"]) + self.pick(names)]
            call |= _present(goto=goto, update=not goto or self.one_in(2), resume=self.one_in(2))
        return call | self.how() | _present(new_input=do == "replay" and self.one_in(6))

    def how(self):
        return _present(
            via=self.pick(["", "everything", "everything", "root", "debug"]),
            limit=self.one_in(10) and self.pick([1, 2, 3, 4]),
        )
