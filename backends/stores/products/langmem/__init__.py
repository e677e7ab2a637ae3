"""LangMem, through the `langmem` package."""
