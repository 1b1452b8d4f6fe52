"""Both libraries' public names, each in one namespace."""

from importlib import import_module

_MODULES = (
    "graph types errors config runtime constants managed channels func graph.message "
    "checkpoint.memory store.memory cache.memory checkpoint.sqlite prebuilt"
)


class Library:
    def __init__(self, name):
        self.name = name

    def __getattr__(self, name):
        for module in _MODULES.split():
            if hasattr(found := import_module(f"{self.name}.{module}"), name):
                setattr(self, name, getattr(found, name))
                return getattr(found, name)
        raise AttributeError(name)


LANGGRAPH, ROTONDA = Library("langgraph"), Library("rotonda")
