"""A graph describes its input, output and context."""

import operator
import typing
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel, ValidationError
from support.langchain_scenarios import LIBRARIES, note, on_both
from typing_extensions import NotRequired, TypedDict

from rotonda.graph import _json_schema

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

rotonda = LIBRARIES["rotonda"]


class Item(TypedDict):
    name: str


class Order(TypedDict):
    """An order."""

    items: Annotated[list[Item], operator.add]
    gift: NotRequired[Item | None]


class Model(BaseModel):
    count: int = 1
    log: Annotated[list[str], operator.add]


@dataclass
class Record:
    count: int
    label: str = "x"


class Plain:
    count: int


def graph_of(lib, state, **schemas):
    return lib.StateGraph(state, **schemas).add_node("a", note).set_entry_point("a").compile()


@pytest.mark.parametrize("state", [Order, Model, Record, Plain, None])
def test_the_json_schemas_are_langgraphs(state):
    def program(lib):
        class Chat(lib.MessagesState): ...

        graph = graph_of(lib, state or Chat, context_schema=Record)
        return graph.get_input_jsonschema(), graph.get_output_jsonschema(), graph.get_context_jsonschema()

    assert all(schema["properties"] for schema in on_both(program))


def test_input_output_and_config_have_their_own_schemas():
    def program(lib):
        graph = graph_of(lib, Order, input_schema=Item, output_schema=Model, context_schema=Item)
        schemas = (
            graph.get_input_jsonschema(),
            graph.get_output_jsonschema(),
            graph.get_config_jsonschema(include=["tags"]),
        )
        return [*schemas, graph.get_input_schema().model_json_schema(), graph.config_specs]

    assert [schema["title"] for schema in on_both(program)[:3]] == ["Item", "Model", "LangGraphConfig"]


def test_the_models_validate():
    graph = graph_of(rotonda, Order)
    assert graph.InputType is graph.OutputType is Order and graph.get_context_jsonschema() is None
    assert list(graph.output_schema.model_fields) == ["items", "gift"]
    with pytest.raises(ValidationError):
        graph.input_schema.model_validate({"items": [{}]})


def test_an_entrypoint_is_described_by_its_annotations():
    def program(lib):
        def flow(count: int) -> lib.entrypoint.final[str, int]: ...

        graphs = lib.entrypoint()(flow), lib.entrypoint()(note)
        return [(graph.get_input_jsonschema(), graph.get_output_jsonschema()) for graph in graphs]

    assert [schema["type"] for schema in on_both(program)[0]] == ["integer", "string"]


def test_the_standard_librarys_typed_dict_works_on_every_python():
    def schema(base):
        class Part(base, total=False):
            name: str

        class Kit(base):
            """A kit."""

            parts: Annotated[list[Part], operator.add]
            spare: NotRequired[Part | None]

        return graph_of(rotonda, Kit).get_input_jsonschema()

    assert schema(typing.TypedDict) == schema(TypedDict)
    assert schema(typing.TypedDict)["required"] == ["parts"]


def test_without_pydantic_msgspec_describes_the_state(monkeypatch):
    monkeypatch.setattr(_json_schema, "find_spec", lambda name: None)
    schema = graph_of(rotonda, Order).get_input_jsonschema()
    assert (schema["title"], schema["required"], list(schema["$defs"])) == ("Order", ["items"], ["Item"])
    assert graph_of(rotonda, Annotated[list[int], operator.add]).get_input_jsonschema()["type"] == "array"
