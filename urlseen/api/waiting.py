"""How a claim waits, in a server and in `Filter` alike."""

from urlseen.api.messages import Claims

POLL_SECONDS = 0.1
"""Another process cannot wake a waiting claim, so that looks again this often."""
_SHORTEST_PAUSE = 0.002


def pause_after(look: Claims) -> float:
    """Return how long a waiting claim that got nothing sleeps before it looks again."""
    return min(max(look.next_due_seconds or POLL_SECONDS, _SHORTEST_PAUSE), POLL_SECONDS)


def ends_wait(before: Claims, look: Claims) -> bool:
    """A wait ends with work, or with the news that the job has just ended."""
    return bool(look.claims or (before.unfinished and not look.unfinished))
