"""The formats of shards. Each module lists a shard's records, and copies those that are kept."""
