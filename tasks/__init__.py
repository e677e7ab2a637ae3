"""The benchmarks, the plan that cuts them into jobs, and the runner that plays one."""
