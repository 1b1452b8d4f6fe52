"""Savers as users write them for LangGraph."""

import asyncio
import copy

from rotonda.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from rotonda.checkpoint.memory import InMemorySaver

SIGNALS = {"__error__": -1, "__scheduled__": -2, "__interrupt__": -3, "__resume__": -4}


class Tables:
    """Like the published SQL savers, it stores a value only when told of a new version, and a write only once."""

    def __init__(self):
        self.checkpoints, self.blobs, self.writes = {}, {}, {}
        self.serde = BaseCheckpointSaver.serde

    def put(self, config, checkpoint, metadata, new_versions):
        place, checkpoint = _place(config), dict(checkpoint)
        values = checkpoint.pop("channel_values")
        for key, version in new_versions.items():
            if key in values:
                self.blobs.setdefault((place, key, version), self.serde.dumps_typed(values[key]))
        parent = config["configurable"].get("checkpoint_id")
        self.checkpoints[place, checkpoint["id"]] = copy.deepcopy((checkpoint, metadata, parent))
        return _config(place, checkpoint["id"])

    def put_writes(self, config, writes, task_id):
        kept = self.writes.setdefault((_place(config), config["configurable"]["checkpoint_id"]), {})
        for position, (key, value) in enumerate(writes):
            if key in SIGNALS or (task_id, position) not in kept:
                kept[task_id, SIGNALS.get(key, position)] = key, self.serde.dumps_typed(value)

    def list(self, config, before=None, limit=None):
        place, wanted = _place(config), config["configurable"].get("checkpoint_id")
        ids = [id for at, id in [*self.checkpoints] if at == place and wanted in (None, id)]
        ids = [id for id in ids if not before or id < before["configurable"]["checkpoint_id"]]
        return [self._tuple(place, id) for id in sorted(ids, reverse=True)[:limit]]

    def _tuple(self, place, id):
        checkpoint, metadata, parent = copy.deepcopy(self.checkpoints[place, id])
        load = self.serde.loads_typed
        checkpoint["channel_values"] = {
            key: load(self.blobs[place, key, version])
            for key, version in checkpoint["channel_versions"].items()
        }
        kept = dict(self.writes.get((place, id), {}))
        writes = [(task, key, load(value)) for (task, _), (key, value) in kept.items()]
        return CheckpointTuple(
            _config(place, id), checkpoint, metadata, parent and _config(place, parent), writes
        )


def _place(config):
    return config["configurable"]["thread_id"], config["configurable"]["checkpoint_ns"]


def _config(place, id):
    return {"configurable": {"thread_id": place[0], "checkpoint_ns": place[1], "checkpoint_id": id}}


class SyncSaver(BaseCheckpointSaver):
    def __init__(self, tables=None):
        super().__init__()
        self.tables = tables or Tables()

    def put(self, config, checkpoint, metadata, new_versions):
        return self.tables.put(config, checkpoint, metadata, new_versions)

    def put_writes(self, config, writes, task_id, task_path=""):
        self.tables.put_writes(config, writes, task_id)

    def get_tuple(self, config):
        return next(iter(self.tables.list(config, limit=1)), None)

    def list(self, config, *, filter=None, before=None, limit=None):
        yield from self.tables.list(config, before, limit)


class AsyncSaver(BaseCheckpointSaver):
    def __init__(self, tables=None):
        super().__init__()
        self.tables = tables or Tables()

    async def aput(self, config, checkpoint, metadata, new_versions):
        return await asyncio.to_thread(self.tables.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        self.tables.put_writes(config, writes, task_id)

    async def aget_tuple(self, config):
        return next(iter(self.tables.list(config, limit=1)), None)

    async def alist(self, config, *, filter=None, before=None, limit=None):
        for found in self.tables.list(config, before, limit):
            yield found


class Stamping(InMemorySaver):
    def put(self, config, checkpoint, metadata, new_versions):
        return super().put(config, checkpoint, {**metadata, "stamped": True}, new_versions)
