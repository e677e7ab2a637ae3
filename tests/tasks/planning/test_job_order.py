from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.planning.job_order import job_queues
from memhorizon.tasks.planning.plan import make_plan
from tests.datafiles import longmemeval, write


def test_long_jobs_go_first_and_a_worker_loads_each_model_once(suite):
    suite["model"] = {"name": suite["model"], "dtype": ["float32", "bfloat16"]}
    jobs = make_plan(load_suite(suite)).jobs
    taken, half = [job for queue in job_queues(jobs) for job in queue], len(jobs) // 2
    assert sorted(job.info.job_key for job in taken) == sorted(job.info.job_key for job in jobs)
    for part in (taken[:half], taken[half:]):
        assert len({job.model for job in part}) == 1
        assert [job.model_tokens for job in part] == sorted(
            (job.model_tokens for job in jobs[:half]), reverse=True
        )


def test_the_jobs_on_a_file_keep_its_order(suite, tmp_path):
    said = ([[{"role": "user", "content": "word " * (150_000 + 20_000 * n)}], [], []] for n in range(12))
    data = write(tmp_path / "data", *(longmemeval(f"q{n}", haystack_sessions=s) for n, s in enumerate(said)))
    suite |= {"budget": "small", "benchmarks": [{"longmemeval": {"data": str(data)}}]}
    (queue,) = job_queues(make_plan(load_suite(suite)).jobs)
    shards = [job.info.shard for job in queue]
    assert shards == sorted(shards)
    assert shards[-1] > 0
