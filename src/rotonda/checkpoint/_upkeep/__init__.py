"""Work on whole threads: copying, exporting, pruning, expiry and encrypting anew."""
