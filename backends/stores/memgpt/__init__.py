"""MemGPT: a model pages facts between its window and two stores outside it, by calling tools."""
