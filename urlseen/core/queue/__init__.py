"""A filter's queue: the rules of `urlseen.frontier`, carried out step by step on a store."""
