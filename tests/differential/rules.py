"""The deliberate differences, each as a narrow rule. `docs/differences.md` describes them.

The rules are asked in order, and only while the libraries disagree about a call. One that applies takes
the parts that it explains out of the comparison. All other parts must still be equal.
"""

from collections import Counter

from differential.plain import plain, plain_events
from differential.programs import Failure
from differential.turns import ALL, STORED, without

from rotonda.errors import UnknownInterruptError

RULES = []
EDITS = ("update", "fork", "bulk")
KEEPS_STATE, KEEPS_NOTHING = "'checkpointer': True", "'checkpointer': False"


def rule(function):
    RULES.append(function)
    return function


def explain(turn):
    return [rule.__name__ for rule in RULES if turn.expected != turn.actual and rule(turn)]


def answers_nothing(call, ours):
    """A resume on a finished thread is refused and changes nothing, so LangGraph is spared the call."""
    if not _is_bare_answer(call) or ours.state.next:
        return False
    if not ours.program.graph.interrupt_after_nodes:  # else it may stand at a breakpoint after its last node
        before = ours.state, ours.history
        ours.observe(call, "refused")
        ours.calls.pop()
        assert isinstance(ours.result, UnknownInterruptError)
        assert (ours.state, ours.history) == before
    return True


def _is_bare_answer(call):
    return call["do"] == "answer" or "resume" in call


def _has_run(task):
    return task.result is not None or task.interrupts or task.error


def _has_begun(task):
    return _has_run(task) or getattr(task.state, "metadata", None)


def _may_branch(node):
    """Whether a step of its subgraph can have several tasks."""
    graph = node["subgraph"]
    return any(
        len(each.get("edges", ())) + sum(len(each[how][0]) for how in ("router", "goto") if how in each) > 1
        for each in [graph, *graph["nodes"].values()]
    )


def _amends(turn):
    return turn.do in ("update", "fork") and "as_node" not in turn.call


# Shapes and order


@rule
def errors_are_more_specific(turn):
    kinds = [f"raised {kind.__name__}" for kind in type(turn.ours.result).__mro__]
    return not turn.same("result") and turn.expected["result"] in kinds and turn.ignore("result")


@rule
def tasks_start_in_one_order(turn):
    """After an edit, LangGraph starts a step's nodes in the order added rather than by name."""
    if not turn.start or turn.start.metadata["source"] == "loop" or turn.same("events"):
        return False
    for seen, side in turn.sides():
        seen["events"] = plain_events(side.events, any_start_order=True)
    return True


@rule
def an_answered_question_is_not_listed(turn):
    if not turn.theirs.answered or "history" not in turn.expected:
        return False
    before = dict(turn.expected)
    for seen, side in turn.sides():
        seen["state"] = plain(_unanswered(side.state, side.answered))
    if not turn.same("history"):
        turn.without("history", "interrupts")
    if not turn.same("events"):
        turn.rewrite_events(lambda events: [_without_pauses_in_checkpoints(*event) for event in events])
    return turn.expected != before


def _unanswered(shot, answered):
    if not hasattr(shot, "interrupts"):
        return shot
    shot = shot._replace(interrupts=tuple(pause for pause in shot.interrupts if pause.id not in answered))
    if hasattr(shot, "tasks"):
        return shot._replace(tasks=tuple(_unanswered(task, answered) for task in shot.tasks))
    return shot._replace(state=_unanswered(shot.state, answered))


def _without_pauses_in_checkpoints(mode, data):
    is_checkpoint = mode == "checkpoints" or (mode == "debug" and data["type"] == "checkpoint")
    return mode, without(data, ["interrupts"]) if is_checkpoint else data


@rule
def a_changed_question_names_the_one_it_replaces(turn):
    is_edited = any(call["do"] in EDITS or "update" in call for call in turn.ours.calls)
    return is_edited and turn.rewrite(lambda seen: without(seen, ["replaces"]))


@rule
def a_failed_task_has_no_update(turn):
    """LangGraph streams `{node: None}` for a node that fails after it was given an answer."""
    if turn.same("events") or not (turn.theirs.answered or _is_bare_answer(turn.call)):
        return False
    paths = [path for path, _ in turn.theirs.program.ran if "fails" in turn.node(path)]
    extra = [("updates", {name: None}) for path in paths for name in path.split("/")]
    return turn.rewrite_events(lambda events: [event for event in events if event not in extra])


@rule
def an_empty_update_is_a_result(turn):
    if turn.same("history") or not any("empty" in call for call in turn.ours.calls):
        return False
    for seen, _ in turn.sides():
        for task in (task for shot in seen.get("history", ()) for task in shot["tasks"]):
            task["result"] = task["result"] or None
    return True


@rule
def a_stored_join_is_not_changed_later(turn):
    """LangGraph's default durability can store a join as it stood a step later."""
    is_default = turn.theirs.durability["durability"] is None
    return is_default and turn.has("joins") and not turn.same("history") and turn.part_ways("history")


# durability="exit"


@rule
def unstored_checkpoints_name_their_parent(turn):
    return "on_exit" in turn.case and not turn.same("events") and turn.without("events", "parent_config")


@rule
def unstored_steps_leave_no_task_details(turn):
    if "on_exit" not in turn.case or turn.same("history"):
        return False
    commanded = ["values"] if any("update" in call for call in turn.ours.calls) else []
    return turn.without("history", "result", "interrupts", "error", *commanded)


@rule
def a_finished_subgraph_is_stored_on_exit(turn):
    if "on_exit" not in turn.case or not turn.has("subgraph"):
        return False
    is_repeated = len(turn.theirs.program.ran) > len(turn.ours.program.ran) and turn.due_with("'calls'")
    return turn.part_ways(*ALL) if is_repeated else turn.without("state", "state")


# Failures


@rule
def failures_race(turn):
    """Not a difference: of two tasks that stop one step, either may be first."""
    stoppers = max(turn.ours.program.stoppers, turn.theirs.program.stoppers, key=len)
    # A subgraph that runs out of steps, or whose writes clash, does not wait for its siblings.
    error = turn.ours.result
    is_sudden = not isinstance(error, Failure) and "During task" in str(getattr(error, "__notes__", ""))
    if len(stoppers) < 2 and not is_sudden:
        return False
    is_mixed = stoppers and (is_sudden or any("parent" in turn.node(path) for path in stoppers))
    return turn.part_ways(*(ALL if is_mixed else ALL[1:]))


@rule
def clashing_writes_fail_their_tasks(turn):
    if turn.expected.get("state") == "raised InvalidUpdateError":  # LangGraph cannot read the thread
        return turn.part_ways("events", *STORED)
    if "only one" not in str(turn.ours.result):  # unless a handler took the error
        return "raised InvalidUpdateError" in repr(turn.actual.get("events")) and turn.part_ways("events")
    is_put_off = "only one" not in str(turn.theirs.result)  # until a sibling's pause is answered
    return turn.part_ways(*(ALL if is_put_off and (turn.has("asks") or turn.has("before")) else ALL[2:]))


@rule
def a_handled_task_is_finished(turn):
    """Beside a sibling that pauses or fails, LangGraph still lists it as next."""
    handled = any(path.endswith("handler") for path, _ in turn.ours.program.ran)
    return handled and turn.ours.state and turn.ours.state.next and turn.part_ways(*STORED)


@rule
def a_breakpoint_comes_before_the_recursion_limit(turn):
    is_limited = turn.expected.get("result") == "raised GraphRecursionError" and not turn.same("result")
    return is_limited and turn.has("before") and turn.part_ways(*ALL)


# Answers


@rule
def an_answer_is_used_once(turn):
    """In a later call on the same step, LangGraph gives an earlier answer to other questions, or forgets it."""
    if not turn.step_was_answered or turn.same("result", "ran", "events"):
        return False
    got_further = len(turn.theirs.program.ran) > len(turn.ours.program.ran) and turn.due_with("subgraph")
    calls_again = turn.due_with("'calls': 2")  # the second call's question gets the first call's answer
    return (turn.do in ("none", "command") or got_further or calls_again) and turn.part_ways(*ALL)


@rule
def an_answer_runs_only_the_task_that_asked(turn):
    if turn.do != "by_id" or len(turn.start.interrupts) < 2:
        return False
    is_less = Counter(turn.ours.program.ran) < Counter(turn.theirs.program.ran)
    return is_less and turn.ignore("ran", "events")


@rule
def an_answer_goes_to_the_task_that_asked(turn):
    return "resume" in turn.call and "goto" in turn.call and turn.part_ways(*ALL)


@rule
def an_answer_replaces_that_of_a_failed_attempt(turn):
    return _is_bare_answer(turn.call) and any(task.error for task in turn.tasks) and turn.part_ways(*ALL)


@rule
def an_answered_question_makes_no_answer_ambiguous(turn):
    is_refused = "multiple pending interrupts" in str(turn.theirs.result)
    return is_refused and len(turn.start.interrupts) < 2 and turn.part_ways(*ALL)


@rule
def questions_race(turn):
    """Not a difference: an answer that is given at a breakpoint goes to whichever task asks first."""
    askers = [path for path, _ in turn.ours.program.ran if "asks" in turn.node(path)]
    is_early = _is_bare_answer(turn.call) and not turn.start.interrupts
    return is_early and len(askers) > 1 and turn.part_ways(*ALL)


# A caller's Command


@rule
def a_commands_update_is_an_edit(turn):
    """It applies after the writes of finished tasks, and reaches a subgraph that is under way."""
    if not any("update" in call for call in turn.ours.calls) or turn.do not in (
        "command",
        "none",
        "answer",
        "by_id",
        "all_by_id",
    ):
        return False
    is_inside = any(map(_has_begun, turn.due_with("'calls': 0")))
    return (is_inside or any(task.result for task in turn.tasks)) and turn.part_ways(*ALL)


@rule
def a_commands_goto_is_listed(turn):
    return "goto" in turn.call and turn.part_ways(*STORED, *["events"] * ("__start__" in turn.start.next))


@rule
def a_commands_goto_reaches_a_deferred_node(turn):
    is_deferred = any(name[0] != ">" and "defer" in turn.node(name) for name in turn.call.get("goto", ()))
    return is_deferred and turn.part_ways(*ALL)


@rule
def a_commands_send_joins_those_waiting(turn):
    sends = any(name[0] == ">" for name in turn.call.get("goto", ()))
    return sends and any(task.path[0] == "__pregel_push" for task in turn.tasks) and turn.part_ways(*ALL)


# Edits and time travel


@rule
def a_commands_update_survives_an_edit(turn):
    return turn.do in EDITS and any("update" in call for call in turn.earlier) and turn.part_ways(*STORED)


@rule
def an_edit_keeps_the_work_of_its_step(turn):
    """Results, questions, errors and subgraphs. Unless a task finished or is stood in for, only they differ."""
    if turn.do not in EDITS or not turn.is_at_head or not any(map(_has_begun, turn.tasks)):
        return False
    may_stay = not _amends(turn) and (len(turn.tasks) > 1 or turn.due_with("defer") or turn.do == "bulk")
    if may_stay or any(task.result is not None for task in turn.tasks):
        return turn.part_ways(*STORED)
    turn.without("state", "interrupts", "error", "state")
    return turn.part_ways("history")


@rule
def an_edit_comes_after_a_waiting_input(turn):
    return turn.do in EDITS and turn.is_at_head and "__start__" in turn.start.next and turn.part_ways(*STORED)


@rule
def an_edit_routes_from_all_the_last_tasks(turn):
    """LangGraph refuses if there are several, and overlooks those that were sent or stood in for."""
    if not _amends(turn) or not turn.start.metadata:
        return False
    is_refused = "Ambiguous update" in str(turn.theirs.result) and not isinstance(turn.ours.result, Exception)
    was_sent = any(task.path[0] == "__pregel_push" for task in turn.last_tasks)
    is_unknown = "on_exit" in turn.case and turn.has("'>")
    was_edited = turn.start.metadata["source"] in ("update", "fork")
    return (is_refused or was_sent or is_unknown or was_edited) and turn.part_ways("result", *STORED)


@rule
def an_edit_keeps_what_a_command_chose(turn):
    if not _amends(turn) or turn.same("state") or "state" not in turn.expected:
        return False
    has_commands = any(turn.has(feature) for feature in ("goto", "handler", "parent"))
    return (
        has_commands and set(turn.theirs.state.next) <= set(turn.ours.state.next) and turn.part_ways(*STORED)
    )


@rule
def an_edit_without_a_node_stands_in_for_no_task(turn):
    """If the last node is also due, LangGraph's history shows the edit as that task's result."""
    return _amends(turn) and turn.tasks and not turn.same("history") and turn.without("history", "result")


@rule
def naming_the_latest_checkpoint_is_no_new_work(turn):
    is_replay = turn.do == "replay" and turn.is_at_head and "new_input" not in turn.call
    return is_replay and any(map(_has_begun, turn.tasks)) and turn.part_ways(*ALL)


@rule
def other_input_keeps_finished_writes(turn):
    is_input = turn.do == "input" or ("new_input" in turn.call and turn.is_at_head)
    return is_input and any(task.result for task in turn.tasks) and turn.part_ways(*ALL)


@rule
def new_input_forgets_a_half_met_join(turn):
    is_input = turn.do == "input" or "new_input" in turn.call
    targets = [target for _, target in turn.case["graph"].get("joins", ())]
    ran = [
        [path[0] for path, _ in side.program.ran] + [*side.state.next]
        for _, side in turn.sides()
        if side.state
    ]
    is_completed = turn.start and any(ran[0].count(target) != ran[1].count(target) for target in targets)
    return is_input and is_completed and turn.part_ways(*ALL)


@rule
def a_dropped_task_is_not_the_last_to_run(turn):
    if turn.do not in ("update", "fork") or "as_node" in turn.call:
        return False
    ended = any(call.get("as_node") == "__end__" for call in turn.earlier)
    forked = any(call["do"] == "fork" for call in turn.earlier)  # at an input that had dropped one
    forked = forked and [call["do"] for call in turn.earlier].count("input") > 1
    return (ended or forked or "__start__" in turn.start.next) and turn.part_ways("result", *STORED)


@rule
def a_deferred_node_waits_for_a_join_after_an_edit(turn):
    return turn.do in EDITS and turn.has("joins") and turn.has("defer") and turn.part_ways(*STORED)


@rule
def ending_an_old_checkpoint_drops_its_tasks(turn):
    return turn.do == "fork" and turn.call.get("as_node") == "__end__" and turn.part_ways(*STORED)


@rule
def an_input_is_listed_before_waiting_sends(turn):
    sent = any(task.path[0] == "__pregel_push" for task in turn.tasks)
    return sent and turn.call.get("as_node") == "__input__" and turn.part_ways(*STORED)


@rule
def replaying_an_edit_that_has_run(turn):
    again = turn.do == "replay" and turn.start.metadata["source"] in ("update", "fork")
    return again and any(map(_has_run, turn.tasks)) and turn.part_ways(*ALL)


# Subgraphs


@rule
def a_command_for_the_parent_takes_its_siblings_along(turn):
    leaving = [
        path for _, side in turn.sides() for path in side.program.stoppers if "parent" in turn.node(path)
    ]
    leaving = leaving or [task.name + "/" for task in turn.due_with("'parent'") if _has_begun(task)]
    return any(_may_branch(turn.node(path.rpartition("/")[0])) for path in leaving) and turn.part_ways(*ALL)


@rule
def a_task_that_left_its_subgraph_has_a_result(turn):
    tasks = [task for task in turn.ours.state.tasks if task.result is not None] if turn.ours.state else ()
    has_left = any(task.state and "'parent'" in repr(turn.node(task.name)) for task in tasks)
    return has_left and turn.without("state", "state")


@rule
def an_async_router_follows_a_parent_command(turn):
    return "No synchronous function" in str(turn.theirs.result) and turn.part_ways(*ALL)


@rule
def a_subgraph_without_checkpoints_keeps_its_answers(turn):
    """And the checkpoints of subgraphs inside it."""
    due = turn.do not in ("input", *EDITS) and turn.due_with(KEEPS_NOTHING)
    if not due:
        return False
    is_nested = any(repr(turn.node(task.name)).count("'subgraph'") > 1 for task in due)
    is_later_answer = turn.step_was_answered or turn.do in ("by_id", "all_by_id")
    return (is_nested or is_later_answer) and turn.part_ways(*ALL)


@rule
def a_subgraph_with_state_runs_for_each_call(turn):
    """When a run continues at such a subgraph, LangGraph takes an earlier call's checkpoint for this one's."""
    if turn.do in ("input", *EDITS):
        return False
    is_sent_to = any(KEEPS_STATE in repr(turn.node(name.lstrip(">"))) for name in turn.call.get("goto", ()))
    due = turn.due_with(KEEPS_STATE)
    is_skipped = due and (
        turn.due_with("'calls': 2") or len(turn.theirs.program.ran) < len(turn.ours.program.ran)
    )
    return (is_sent_to or is_skipped or not all(map(_has_run, due))) and turn.part_ways(*ALL)


@rule
def a_subgraph_keeps_its_state_through_a_retry(turn):
    paths = {path.split()[0] for path, _ in turn.ours.program.ran}
    nodes = [turn.node(path[:end]) for path in paths for end in range(1, len(path) + 1, 2)]
    return any("retry" in node and KEEPS_STATE in repr(node) for node in nodes) and turn.part_ways(*ALL)


@rule
def a_retried_task_continues_its_last_attempt(turn):
    """LangGraph continues the first attempt's subgraph, and gives a second call that of the second attempt."""
    retried = [task for task in turn.due_with("'retry'") if "subgraph" in turn.node(task.name)]
    return retried and turn.do not in ("input", "replay", *EDITS) and turn.part_ways(*ALL)


@rule
def a_retried_task_shows_its_last_attempt(turn):
    tasks = turn.ours.state.tasks if turn.ours.state else ()
    is_retried = any(task.state and "retry" in turn.node(task.name) for task in tasks)
    return is_retried and turn.without("state", "state")


@rule
def a_fork_rewinds_subgraphs_with_state(turn):
    is_new = "new_input" in turn.call or (turn.do == "replay" and "on_exit" in turn.case)
    is_later = any(call["do"] == "replay" for call in turn.earlier)  # the replay stopped before the subgraph
    return (is_new or is_later) and turn.has(KEEPS_STATE) and turn.part_ways(*ALL)
