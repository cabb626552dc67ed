"""The engine of one filter, the catalog of them all, and the lane that their callers share."""
