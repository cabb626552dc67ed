from urlseen.rules.plain_twin import keys

__all__ = ["keys"]
