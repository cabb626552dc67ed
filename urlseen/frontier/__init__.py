"""The rules of the queue, its hosts and its schedule.

They read through `storage.Records`, and have no clock.
"""
