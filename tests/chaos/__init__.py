"""A real server and a real fleet under faults, judged by the simulator's ledger of side effects."""
