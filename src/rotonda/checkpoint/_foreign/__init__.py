"""Savers that were written for LangGraph, behind the protocol that the engine knows."""
