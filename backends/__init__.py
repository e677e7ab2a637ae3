"""What jobs run on: readers, contexts, stores, the cluster, tracking and the warehouse."""
