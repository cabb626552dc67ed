"""The queue, its hosts and the receipts in SQLite, for a filter in a folder or in memory."""
