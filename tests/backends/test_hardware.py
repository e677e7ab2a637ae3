"""The choice of devices and workers, on machines whose GPUs and memory are made up."""

import gc
import weakref
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from accelerate import dispatch_model
from transformers import AutoConfig

from memhorizon import stream_losses
from memhorizon.backends import hardware
from memhorizon.backends.cluster import local
from memhorizon.backends.cluster.placement import Placement
from memhorizon.backends.engine.factory import build_engine
from memhorizon.backends.engine.gpu import support
from memhorizon.backends.engine.memory import free_memory
from memhorizon.backends.engine.model import cpu_fusion
from memhorizon.backends.models import devices
from memhorizon.backends.models.devices import SHARING_VARIABLE, choose_device, load_on_device, model_size
from memhorizon.backends.worker.checks import WorkerCheck
from memhorizon.core.errors import InputError
from memhorizon.core.suite.model import ModelFiles, ModelSpec, ScratchSpec
from tests import reference, tiny

GB = 10**9
# Llama 3 8B, which has 8,030,261,248 parameters.
LARGE = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A large model's configuration. It has no weights, so no check can have loaded them."""
    folder = tmp_path_factory.mktemp("large")
    AutoConfig.for_model("llama", **LARGE).save_pretrained(folder)
    return ModelFiles(str(folder), "r", local=True)


@pytest.fixture
def job(files):
    def make(*more, **options):
        models = [ModelSpec("big", **options), *more]
        return SimpleNamespace(models=models, files=files, memory_files=files, classes=[])

    return make


@pytest.fixture
def machine(monkeypatch):
    def make(*gpus, driver=True, memory=512, cores=64):
        def properties(device):
            index = device if isinstance(device, int) else torch.device(device).index or 0
            return SimpleNamespace(total_memory=gpus[index] * GB)

        too_old = RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver and bool(gpus))
        monkeypatch.setattr(torch.cuda, "init", Mock(side_effect=None if driver else too_old))
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"{gpus[index]} GB")
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (gpus[gpu.index or 0] * GB,) * 2)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 0)
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
        shares = {}
        monkeypatch.setattr(
            torch.cuda, "get_per_process_memory_fraction", lambda gpu: shares.get(gpu.index or 0, 1)
        )
        monkeypatch.setattr(
            torch.cuda, "set_per_process_memory_fraction", lambda share, gpu: shares.update({gpu: share})
        )
        monkeypatch.setattr("distributed.system.MEMORY_LIMIT", memory * GB)
        monkeypatch.setattr(local, "CPU_COUNT", cores)
        monkeypatch.setattr(hardware, "has_triton", lambda: True)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return make


def check(*work):
    Placement().check(work)


def worker_environments(work, count):
    gpus, numbered = local.local_gpus(work), local.names_a_gpu(work)
    return [local._environment(index, count, gpus, numbered_gpu=numbered) for index in range(count)]


def worker_problem(*work):
    return WorkerCheck(work)("the worker w", offers_gpu=True)["problem"]


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:1"])
def test_a_driver_that_is_too_old_is_named_wherever_a_device_is_chosen(machine, job, files, device):
    machine(80, 80, driver=False)
    network = SimpleNamespace(models=[ScratchSpec(parameters=1000, device=device)], files=None)
    for refused in (
        lambda: check(job(device=device)),
        lambda: check(network),
        lambda: choose_device(device),
        lambda: load_on_device(ModelSpec("big", device=device), files),
    ):
        with pytest.raises(InputError, match=r"driver .* too old \(found version 11040\)\); update"):
            refused()
    assert "the worker w: " in (problem := worker_problem(job(device=device))) and "11040" in problem


def test_work_for_the_cpu_needs_no_driver(machine, job):
    machine(80, driver=False)
    check(job(device="cpu"))
    assert worker_problem(job(device="cpu")) is None
    assert (choose_device("cpu"), hardware.describe_hardware().gpus) == ("cpu", ())


def test_a_model_s_size_comes_from_its_configuration(files, model_folder):
    assert model_size(ModelSpec("big", dtype="bfloat16"), files).bytes == 2 * 8_030_261_248
    spec, small = ModelSpec("small", device="cpu"), ModelFiles(str(model_folder), "r", local=True)
    model, _ = load_on_device(spec, small)
    assert model_size(spec, small).bytes == sum(weight.nbytes for weight in model.parameters())


def test_a_quantised_model_is_not_refused_for_its_full_size(machine, tmp_path):
    machine(8)
    quantised = {"quantization_config": {"quant_method": "awq", "bits": 4}}
    AutoConfig.for_model("llama", **LARGE | quantised).save_pretrained(tmp_path)
    check(SimpleNamespace(models=[ModelSpec("awq")], files=ModelFiles(str(tmp_path), "r", local=True)))


def test_a_model_larger_than_all_the_gpus_is_refused_before_it_is_loaded(machine, job, files):
    machine(12, 12)
    message = r"take 32.1 GB, and the set of 2 GPUs has 24.0 GB; set dtype to bfloat16, or .* endpoint"
    with pytest.raises(InputError, match=message):
        check(job())
    with pytest.raises(InputError, match=message):
        load_on_device(ModelSpec("big"), files)
    assert "2 GPUs has 24.0 GB" in worker_problem(job())
    check(job(dtype="bfloat16"))
    assert worker_problem(job(dtype="bfloat16")) is None
    machine(12)
    with pytest.raises(InputError, match=r"the GPU has 12.0 GB; serve the model"):
        check(job())


def test_training_proactive_needs_room_for_a_float32_copy(machine, files):
    def training(recipe):
        return SimpleNamespace(models=[ModelSpec("big", dtype="bfloat16")], files=files, recipe=recipe)

    machine(24)
    check(training("recurrent"))
    with pytest.raises(InputError, match=r"take 48.2 GB"):
        check(training("proactive"))


def test_only_models_that_share_a_device_at_one_time_are_added_up(machine, job):
    machine(24)
    writer = {"name": "writer", "dtype": "float16"}
    with pytest.raises(InputError, match=r"big in bfloat16 and writer in float16 take 32\.1 GB"):
        check(job(ModelSpec(**writer), dtype="bfloat16"))
    check(job(dtype="bfloat16"), job(dtype="float16"))
    machine(24, 24)
    check(job(ModelSpec(**writer, device="cuda:1"), dtype="bfloat16", device="cuda:0"))


def test_a_model_larger_than_the_machine_s_memory_is_refused(machine, job):
    machine(memory=24)
    with pytest.raises(InputError, match=r"this machine has 24\.0 GB"):
        check(job())


@pytest.mark.parametrize(
    ("gpus", "memory", "device", "visible"),
    [
        ((80, 80), 512, "auto", ["0", "1"]),
        ((4, 80), 512, "auto", ["1"]),  # the first only drives a screen
        ((24,) * 5, 512, "auto", ["0,1", "2,3"]),
        ((24, 80, 24), 512, "auto", ["0,2", "1"]),
        ((33,), 512, "auto", ["0"]),
        ((80, 80), 512, "cuda:1", [None]),
        ((), 1024, "auto", [None] * 8),
        ((), 200, "auto", [None] * 3),
        ((80,), 40, "cpu", [None]),
    ],
)
def test_default_workers_go_only_where_the_model_fits(machine, job, tmp_path, gpus, memory, device, visible):
    machine(*gpus, memory=memory)
    check(*(work := [job(device=device)]))
    count = local.local_worker_count(work, local.local_gpus(work))
    environments = worker_environments(work, count)
    assert [each.get("CUDA_VISIBLE_DEVICES") for each in environments] == visible
    assert {each.get(SHARING_VARIABLE, "1") for each in environments} == {"1"}


@pytest.mark.parametrize(("device", "sharers"), [("auto", "212"), ("cuda:1", "333"), ("cpu", "111")])
def test_more_workers_than_gpus_share_them(machine, job, device, sharers):
    machine(80, 80)
    environments = worker_environments([job(device=device)], 3)
    assert "".join(each.get(SHARING_VARIABLE, "1") for each in environments) == sharers


@pytest.fixture
def load_model(monkeypatch):
    """Stands in for loading onto a GPU."""
    monkeypatch.setattr(devices, "load_model", load := Mock())
    load.return_value.parameters.return_value = [SimpleNamespace(is_cuda=True)]
    return load


def test_timings_from_a_gpu_without_triton_are_marked(machine, monkeypatch):
    monkeypatch.setenv(support.SWITCH_VARIABLE, "0")
    machine()
    on_cpu = hardware.describe_machine.__wrapped__()
    machine(80)
    monkeypatch.setattr(hardware, "has_triton", support.has_triton.__wrapped__)
    assert hardware.describe_machine.__wrapped__() == f"{on_cpu}, without Triton"


@pytest.mark.usefixtures("load_model")
def test_a_worker_keeps_to_its_share_of_a_gpu_and_marks_its_timings(machine, job, files, monkeypatch):
    machine(80)
    alone = hardware.describe_machine.__wrapped__()
    monkeypatch.setenv(SHARING_VARIABLE, "2")
    load_on_device(ModelSpec("big"), files)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 32 * GB)
    assert free_memory(torch.device("cuda")) == 8 * GB
    assert hardware.describe_machine.__wrapped__() == f"{alone}, 2 workers to a GPU"
    monkeypatch.setenv(SHARING_VARIABLE, "3")
    with pytest.raises(InputError, match=r"a share of the GPU among 3 workers has 26\.7 GB"):
        load_on_device(ModelSpec("big"), files)


def test_a_model_spans_gpus_only_if_it_must(machine, files, load_model):
    machine(24, 24)
    load_on_device(ModelSpec("big", dtype="bfloat16"), files)
    load_model.assert_called_with(files, "bfloat16")
    load_on_device(ModelSpec("big"), files)
    load_model.assert_called_with(files, "float32", {0: 24 * GB, 1: 24 * GB})
    with pytest.raises(InputError, match=r"the GPU has 24\.0 GB"):
        load_on_device(ModelSpec("big", device="cuda:1"), files)
    load_model.return_value.parameters.return_value.append(SimpleNamespace(is_cuda=False))  # offloaded
    with pytest.raises(InputError, match="do not fit"):
        load_on_device(ModelSpec("big"), files)


@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_our_attention_runs_under_the_hooks_of_a_device_map(family):
    model, ids = tiny.model(family), tiny.ids(20)
    expected = reference.loop_losses(model, ids, 8, 2)
    places = {
        name: "cpu" for name, module in model.named_modules() if name.endswith(("layers.0", "layers.1"))
    }
    dispatch_model(model, {"": "cpu"} | places, force_hooks=True)
    torch.testing.assert_close(stream_losses(model, ids, "sinks", 8, 2), expected, atol=1e-3, rtol=0)


def test_packing_in_place_never_holds_the_weights_twice(monkeypatch):
    model, ids = tiny.model(), tiny.ids(9)
    expected = (engine := build_engine(tiny.model())).prefill(engine.start(), ids[:-1], ids[1:])
    if not cpu_fusion._has_onednn(torch.float32):
        pytest.skip("needs oneDNN")
    weights = [weakref.ref(each.weight) for each in model.modules() if isinstance(each, torch.nn.Linear)]
    alive, pack = [], cpu_fusion.PackedLinear.__init__

    def counting(self, linear):
        alive.append(sum(weight() is not None for weight in weights))
        pack(self, linear)

    monkeypatch.setattr(cpu_fusion.PackedLinear, "__init__", counting)
    gc.collect()
    engine = build_engine(model, packed=True, in_place=True)
    assert alive == list(range(len(weights), 0, -1))
    assert engine.prefill(engine.start(), ids[:-1], ids[1:]) == pytest.approx(expected, abs=1e-3)
