"""Long-term memory. A caller who reaches only their own records has the namespaces that begin with their identity."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from rotonda.errors import SerializationError
from rotonda.server._auth.access import Action
from rotonda.server._http.routes.common import Call, done, needs, new_router
from rotonda.server._problems import Refusal
from rotonda.server._runs import masks
from rotonda.server._runs.bodies import Body, Json, Limit, Minutes, Offset

router = new_router("store")

Putter = Annotated[Call, needs("store", "put")]
Getter = Annotated[Call, needs("store", "get")]
Deleter = Annotated[Call, needs("store", "delete")]
Searcher = Annotated[Call, needs("store", "search")]
Lister = Annotated[Call, needs("store", "list_namespaces")]
Label = Annotated[str, Field(max_length=256)]
Namespace = Annotated[list[Label], Field(max_length=32)]


class Address(Body):
    namespace: Namespace
    key: Annotated[str, Field(max_length=1024)]


class ItemPut(Address):
    value: Json
    index: Literal[False] | list[str] | None = None
    ttl: Minutes | None = None


class ItemSearch(Body):
    namespace_prefix: Namespace = []
    filter: Json | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Namespace = []
    suffix: Namespace = []
    max_depth: Annotated[int, Field(ge=1, le=1000)] | None = None
    limit: Limit = 100
    offset: Offset = 0


async def _within_reach(call: Call, action: Action, namespace: Sequence[str], **more: Any) -> tuple[str, ...]:
    """A handler may refuse the namespace, or put another in its place."""
    value = {**more, "namespace": tuple(namespace)}
    call = await call.to("store", action, value)
    namespace = value["namespace"] or ()
    if not (isinstance(namespace, list | tuple) and all(isinstance(label, str) for label in namespace)):
        raise Refusal(403, f"The handler for store.{action} must leave a tuple of texts as the namespace.")
    if call.reach.owner is None:
        return tuple(namespace)
    # Labels cannot hold these.
    own = call.reach.owner.replace("%", "%25").replace(".", "%2E").replace("*", "%2A")
    if namespace and namespace[0] != own:
        raise Refusal(403, f"Your items are in the namespaces that begin with {own!r}.")
    return own, *namespace[1:]


async def _use(call: Call, work: Callable[[Any], Any]) -> Any:
    if call.services.store is None:
        raise Refusal(404, "This server has no store.")
    try:
        return await call.services.call(work, call.services.store)
    except (ValueError, NotImplementedError, SerializationError) as error:
        raise Refusal(422, str(error)) from error


@router.put("/store/items", status_code=204)
async def put_item(call: Putter, body: ItemPut) -> Response:
    value, ttl = body.value, {"ttl": body.ttl} if body.ttl else {}
    namespace = await _within_reach(call, "put", body.namespace, key=body.key, value=value, index=body.index)
    if masks.has_mask(value):
        old = await _use(call, lambda store: store.get(namespace, body.key))
        value = masks.restored(call.services, value, old and old.value)
    await _use(call, lambda store: store.put(namespace, body.key, value, body.index, **ttl))
    return done()


@router.get("/store/items")
async def get_item(call: Getter, key: str, namespace: str = "", refresh_ttl: bool | None = None) -> Response:
    """The item, or null. The labels of `namespace` are joined by dots."""
    labels = await _within_reach(call, "get", namespace.split(".") if namespace else (), key=key)
    item = await _use(call, lambda store: store.get(labels, key, refresh_ttl=refresh_ttl))
    return call.reply(item and item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(call: Deleter, body: Address) -> Response:
    namespace = await _within_reach(call, "delete", body.namespace, key=body.key)
    await _use(call, lambda store: store.delete(namespace, body.key))
    return done()


@router.post("/store/items/search")
async def search_items(call: Searcher, body: ItemSearch) -> Response:
    options = body.model_dump(exclude={"namespace_prefix"})
    prefix = await _within_reach(call, "search", body.namespace_prefix, **options)
    return call.reply(
        {"items": [item.dict() for item in await _use(call, lambda store: store.search(prefix, **options))]}
    )


@router.post("/store/namespaces")
async def list_namespaces(call: Lister, body: NamespaceSearch) -> Response:
    options = {**body.model_dump(exclude={"prefix"}), "suffix": tuple(body.suffix)}
    options["prefix"] = await _within_reach(call, "list_namespaces", body.prefix, **options)
    return call.reply({"namespaces": await _use(call, lambda store: store.list_namespaces(**options))})
