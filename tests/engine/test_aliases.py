"""A field of a pydantic state can be given by its alias, and is kept and read under its name."""

import operator
from typing import Annotated

import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from pydantic.dataclasses import dataclass
from support.graphs import THREAD
from typing_extensions import TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import InvalidUpdateError
from rotonda.graph import StateGraph
from rotonda.graph._face import json_schema
from rotonda.types import Command, Secret


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class Generated(Camel):
    first_name: str = "nobody"


class Aliased(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
    first_name: str = Field("nobody", alias="firstName")


class Choices(BaseModel):
    first_name: str = Field("nobody", validation_alias=AliasChoices("given", "firstName"))


class OwnInit(Generated):
    def __init__(self, **values):
        super().__init__(**values)


class Forward(Generated):
    later: "Later | None" = None


class Later(BaseModel):
    pass


@dataclass
class Record:
    first_name: str = Field("nobody", alias="firstName")


KINDS = [Generated, Aliased, Choices, OwnInit, Forward, Record]


def graph_of(kind, *nodes, **options):
    steps = [(f"n{number}", node) for number, node in enumerate(nodes)]
    return StateGraph(kind, **options).add_sequence(steps).set_entry_point("n0").compile(InMemorySaver())


@pytest.mark.parametrize("key", ["firstName", "first_name"])
@pytest.mark.parametrize("kind", KINDS)
def test_input_updates_and_edits_take_the_alias_or_the_name(kind, key):
    seen = []
    graph = graph_of(kind, lambda state: seen.append(state) or {key: "Bea"}, seen.append)
    assert graph.invoke({key: "Ana"}, THREAD) == {"first_name": "Bea"}
    graph.update_state(THREAD, {key: "Eva"}, as_node="n0")
    seen.append(graph.invoke(None, THREAD, version="v2").value)
    assert [state.first_name for state in seen] == ["Ana", "Bea", "Eva", "Eva"]
    assert {type(state) for state in seen} == {kind}


@pytest.mark.parametrize("update", [{"firstName": "Bea"}, [("firstName", "Bea")]])
def test_a_callers_command_takes_an_alias(update):
    graph = graph_of(Aliased, lambda state: None)
    graph.invoke({}, THREAD, interrupt_before=["n0"])
    assert graph.invoke(Command(update=update), THREAD) == {"first_name": "Bea"}


def test_an_aliased_reducer_key_and_an_input_schema():
    class Given(Camel):
        all_tags: list[str]

    class State(TypedDict):
        all_tags: Annotated[list[str], operator.add]

    graph = graph_of(State, lambda state: {"all_tags": ["b"]}, input_schema=Given)
    assert graph.invoke({"allTags": ["a"]}, THREAD) == {"all_tags": ["a", "b"]}


def test_an_alias_that_a_typed_dict_publishes_is_taken():
    class State(TypedDict):
        sender: Annotated[str, Field(alias="from")]

    graph = graph_of(State, lambda state: None)
    assert [*graph.get_input_jsonschema()["properties"]] == ["from"]
    assert graph.invoke({"from": "desk"}, THREAD) == {"sender": "desk"}


def test_paths_lead_into_the_input():
    class State(BaseModel):
        raw: dict = {}
        city: str = Field("", validation_alias=AliasPath("raw", "city"))
        last: str = Field("", validation_alias=AliasPath("names", -1))

    graph = graph_of(State, lambda state: {"raw": {"city": state.city + state.last}})
    result = graph.invoke({"raw": {"city": "Faro"}, "names": ["a", "b"]}, THREAD)
    assert result == {"raw": {"city": "Farob"}, "city": "Faro", "last": "b"}


def test_one_fields_alias_may_be_anothers_name():
    class State(BaseModel):
        id: str = Field("", alias="_id")
        external_id: str = Field("", alias="id")

    graph = graph_of(State, lambda state: {"id": state.id + "!"})
    assert graph.invoke({"_id": "ours", "id": "theirs"}, THREAD) == {"id": "ours!", "external_id": "theirs"}


def test_two_values_for_one_field_are_refused():
    with pytest.raises(InvalidUpdateError, match="'first_name' was given two values"):
        graph_of(Aliased, lambda state: None).invoke({"firstName": "Ana", "first_name": "Bea"}, THREAD)


def test_an_invalid_value_names_the_users_model():
    with pytest.raises(ValidationError, match="for Aliased\n"):
        graph_of(Aliased, lambda state: None).invoke({"firstName": 1}, THREAD)


@pytest.mark.parametrize("key", ["firstName", "first_name"])
def test_a_nested_model_takes_either_too(key):
    class State(BaseModel):
        person: Generated
        line: str = ""

    graph = graph_of(State, lambda state: {"line": state.person.first_name})
    assert graph.invoke({"person": {key: "Ana"}}, THREAD)["line"] == "Ana"


def test_schemas_have_aliases_for_input_and_what_is_shown_for_the_rest():
    class Shown(Generated):
        model_config = ConfigDict(serialize_by_alias=True)

    class State(Camel):
        model_config = ConfigDict(serialize_by_alias=True)
        one_person: Generated
        other: Shown

    def keys(schema):
        return [[*part["properties"]] for part in (schema, *schema["$defs"].values())]

    graph = graph_of(State, lambda state: None)
    assert keys(graph.get_input_jsonschema()) == [["onePerson", "other"], ["firstName"], ["firstName"]]
    shown = [["one_person", "other"], [*Generated().model_dump()], [*Shown().model_dump()]]
    assert keys(graph.get_output_jsonschema()) == keys(json_schema(State)) == shown


def test_a_secret_is_one_under_its_alias_too():
    class State(Camel):
        card_number: Annotated[str, Secret]

    assert graph_of(State, lambda state: None).secret_keys == {"card_number", "cardNumber"}
