"""MLflow is the record: a parent run for each run of a suite, and a child run for each job."""
