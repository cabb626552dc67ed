from urlseen_bloom.twin import NAME, VECTORS, digest, digest_within, find_new, insert, remove

__all__ = ["NAME", "VECTORS", "digest", "digest_within", "find_new", "insert", "remove"]
