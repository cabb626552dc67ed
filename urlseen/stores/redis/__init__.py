"""The queue, its hosts and the receipts in Redis."""
