"""Seeded programs and histories, judged by the promise: nothing lost, doubled or done without its approval."""
