"""BEAM: ten abilities, on chats of 100K to 10M tokens, scored by a judge against rubrics."""
