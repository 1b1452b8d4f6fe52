"""LangGraph's public names that Rotonda lacks, each with its reason. The table in the manual is made from this."""

ALL = ("*",)

# reason -> module -> names
NOT_OFFERED: dict[str, dict[str, tuple[str, ...]]] = {
    "Version 3 event streams, which LangGraph removes in 1.4. Use stream() or astream_events(version='v2').": {
        "prebuilt": ("ToolCallTransformer",),
        **dict.fromkeys(["stream", "stream.run_stream", "stream.stream_channel", "stream.transformers"], ALL),
    },
    "It takes or gives objects of LangGraph's own engine.": {
        "callbacks": (
            "get_async_graph_callback_manager_for_config",
            "get_sync_graph_callback_manager_for_config",
        ),
        "errors": ("is_invalid_resume",),
        "managed.base": ALL,
        "pregel.debug": ALL,
        "pregel.protocol": ("StreamProtocol",),
        "pregel.types": ("PregelExecutableTask",),
        "types": ("CacheKey", "PregelExecutableTask"),
    },
    "It works on LangGraph's own tables or bytes, and Rotonda's differ.": {
        "checkpoint.serde.event_hooks": ALL,
        "checkpoint.serde.jsonplus": ("InvalidModuleError",),
        "checkpoint.sqlite.utils": ALL,
        "store.postgres.base": ("BasePostgresStore", "Migration", "Row", "get_distance_operator"),
        "store.sqlite.base": ("BaseSqliteStore", "PreparedGetQuery"),
    },
    "A saver in the config would be ignored. Give it to compile().": {
        "constants": ("CONFIG_KEY_CHECKPOINTER",)
    },
    "It keeps checkpoints in a pickle, and loading one runs code. Use SqliteSaver.": {
        "checkpoint.memory": ("PersistentDict",),
    },
    "An input message's id is random, so it cannot be worked out from the run's. Give the message an id.": {
        "graph.message": ("input_message_id",),
    },
}


def reason_for(module: str, name: str = "*") -> str:
    """Empty for a name that is not listed."""
    found = (why for why, listed in NOT_OFFERED.items() if {name, "*"} & {*listed.get(module, ())})
    return next(found, "")
