"""Repeatable URLs."""


def urls(count, start=0, host="example.org"):
    return [f"https://{host}/page/{number}" for number in range(start, start + count)]


def in_batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]
