"""Reads the bytes that LangGraph's serializer wrote, without running what they name."""

from rotonda._blobs.values import Blobs, CannotCarry, Snapshot, error_from

__all__ = ["Blobs", "CannotCarry", "Snapshot", "error_from"]
