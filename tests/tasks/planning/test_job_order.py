from memhorizon.core.run.bundle import jobs_of
from memhorizon.core.suite.schema import load_suite
from memhorizon.tasks.planning.job_order import job_queues
from memhorizon.tasks.planning.plan import make_plan
from tests.datafiles import longmemeval, write


def test_long_jobs_go_first_and_a_worker_loads_each_model_once(suite):
    suite["model"] = {"name": suite["model"], "dtype": ["float32", "bfloat16"]}
    jobs = make_plan(load_suite(suite)).jobs
    queues = job_queues(jobs, 1, lambda _: False)
    taken = [job for queue in queues for work in queue for job in jobs_of(work)]
    assert sorted(job.info.job_key for job in taken) == sorted(job.info.job_key for job in jobs)
    assert len(queues) == 2
    for queue in queues:
        assert len({job.model for work in queue for job in jobs_of(work)}) == 1
        sizes = [max(job.model_tokens for job in jobs_of(work)) for work in queue]
        assert sizes == sorted(sizes, reverse=True) and len(set(sizes)) > 1


def test_the_jobs_on_a_file_keep_its_order(suite, tmp_path):
    said = ([[{"role": "user", "content": "word " * (150_000 + 20_000 * n)}], [], []] for n in range(12))
    data = write(tmp_path / "data", *(longmemeval(f"q{n}", haystack_sessions=s) for n, s in enumerate(said)))
    suite |= {"budget": "small", "benchmarks": [{"longmemeval": {"data": str(data)}}]}
    (queue,) = job_queues(make_plan(load_suite(suite)).jobs, 1, lambda _: False)
    shards = [job.info.shard for work in queue for job in jobs_of(work)]
    assert shards == sorted(shards)
    assert shards[-1] > 0
