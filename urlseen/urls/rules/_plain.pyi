from urlseen.urls.rules.plain_twin import keys, keys_within

__all__ = ["keys", "keys_within"]
