from urlseen_bloom.twin import *  # noqa: F403  # the same functions
