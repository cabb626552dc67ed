"""What lets one test suit both clients."""

import inspect

A, B, C = (f"https://example.org/{letter}" for letter in "abc")


def urls(count):
    return [f"https://example.org/{number}" for number in range(count)]


async def result(value):
    return await value if inspect.isawaitable(value) else value
