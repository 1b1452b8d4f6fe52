"""A run's hold on its thread: the lease, and the journal that writes under it."""
