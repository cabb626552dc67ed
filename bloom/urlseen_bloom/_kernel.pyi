from urlseen_bloom.twin import NAME, VECTORS, digest, find_new, insert, remove

__all__ = ["NAME", "VECTORS", "digest", "find_new", "insert", "remove"]
