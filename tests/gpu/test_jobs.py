from dataclasses import asdict

import pytest

from memhorizon.backends.models.model_cache import ModelCache
from tests.gpu.device import DEVICE, needs_gpu
from tests.tasks.test_bundles import BUDGET, CASES, jobs_for, together

pytestmark = needs_gpu


@pytest.mark.parametrize("case", CASES)
def test_jobs_give_the_samples_and_the_meters_of_a_cpu(suite, case):
    def run(device):
        model = {"name": suite["model"], "device": device, "dtype": "float32"}
        return together(jobs_for(suite, **{"budget": BUDGET, "model": model} | CASES[case]), ModelCache())

    for found, expected in zip(run(DEVICE), run("cpu"), strict=True):
        assert found.device != expected.device
        assert found.meter.without_timings() == expected.meter.without_timings()
        for a, b in zip(map(asdict, found.samples), map(asdict, expected.samples), strict=True):
            for name in ("loss", "option_scores"):
                assert a.pop(name) == pytest.approx(b.pop(name), abs=2e-3)
            assert a == b
