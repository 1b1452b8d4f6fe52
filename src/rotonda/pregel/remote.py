"""`rotonda.remote`, at the place where LangGraph programs look for it."""

from rotonda.remote import RemoteException, RemoteGraph

__all__ = ["RemoteException", "RemoteGraph"]
