"""Makes a failing program and history as small as they can be while they fail in the same way."""

from dataclasses import MISSING, fields, is_dataclass, replace

from simulator.programs import Fork, Gather, Graph, Spread, Step, Work

_MAY_BE_EMPTY = {"body", "moves"}
_LEAST = {"width": 1, "at": 1}


def shrink(case, fails, most_tries=600):
    """`case` is any nest of dataclasses and tuples."""
    while most_tries > 0:
        for candidate in _simpler(case):
            most_tries -= 1
            if fails(candidate):
                case = candidate
                break
            if most_tries <= 0:
                break
        else:
            break
    return case


def _simpler(value):
    if isinstance(value, Graph):
        yield from _unwrapped_stages(value)
    if isinstance(value, Work):
        for place, part in enumerate(value.body):
            if isinstance(part, Gather):
                yield replace(value, body=value.body[:place] + sum(part.chains, ()) + value.body[place + 1 :])
    for field in fields(value):
        for simpler in _simpler_field(field, getattr(value, field.name)):
            yield replace(value, **{field.name: simpler})


def _unwrapped_stages(graph):
    for place, stage in enumerate(graph.stages):
        inner = ()
        match stage:
            case Fork(branches):
                inner = tuple(map(Step, sum(branches, ())))
            case Spread(worker=worker):
                inner = (Step(worker),)
            case Step(Work(subgraph=Graph(stages))):
                inner = stages
        if inner:
            yield replace(graph, stages=graph.stages[:place] + inner + graph.stages[place + 1 :])


def _simpler_field(field, value):
    if isinstance(value, tuple):
        yield from _simpler_tuple(value, field.name in _MAY_BE_EMPTY)
        return
    if field.default is not MISSING and value != field.default:
        yield field.default
    if field.name in _LEAST:
        yield from range(_LEAST[field.name], value)
    if is_dataclass(value):
        yield from _simpler(value)


def _simpler_tuple(items, may_be_empty):
    for place in range(len(items) if may_be_empty or len(items) > 1 else 0):
        yield items[:place] + items[place + 1 :]
    for place, item in enumerate(items):
        for simpler in _simpler_tuple(item, False) if isinstance(item, tuple) else _simpler(item):
            yield (*items[:place], simpler, *items[place + 1 :])
