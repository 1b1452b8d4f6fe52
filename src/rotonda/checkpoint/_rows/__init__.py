"""Steps, tasks and threads as the rows that a back end keeps, and back. See `docs/storage-format.md`."""
