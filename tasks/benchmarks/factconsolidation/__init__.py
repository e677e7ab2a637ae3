"""MemoryAgentBench's conflict task: of numbered facts that disagree, the later one holds."""
