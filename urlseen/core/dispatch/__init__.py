"""Between concurrent callers and the core: merges small calls, slices large ones, holds waiting claims."""
