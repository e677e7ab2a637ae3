import copy
import subprocess
import sys

import pytest
import torch

from memhorizon import InputError, stream_losses
from tests import reference, tiny

W = 16


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("sinks", [0, 1, 4, W - 1])
@pytest.mark.parametrize("family", [tiny.case(family) for family in tiny.FAMILIES])
def test_chunks_equal_a_token_by_token_loop(family, sinks):
    model, ids = tiny.model(family), tiny.ids(70)
    expected = reference.loop_losses(model, ids, W, sinks)
    for chunk in (1, 3, W, 23, 256):
        close(stream_losses(model, ids, "sinks" if sinks else "window", W, sinks, chunk=chunk), expected)


def test_the_loop_tells_near_misses_apart():
    model, ids = tiny.model(), tiny.ids(70)
    right = reference.loop_losses(model, ids, W, 4)
    for window, sinks in [(W + 1, 4), (W, 3), (W, 0)]:
        assert (reference.loop_losses(model, ids, window, sinks) - right).abs().max() > 0.1


@pytest.mark.parametrize("context", ["window", "sinks", "recompute", "dense"])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_inside_the_window_every_context_equals_stock_transformers(family, context):
    model, ids = tiny.model(family), tiny.ids(41)
    close(stream_losses(model, ids, context, window=40, chunk=7), reference.stock_losses(model, ids))


@pytest.mark.parametrize("family", [tiny.case(family) for family in tiny.FAMILIES | tiny.OTHERS])
def test_recompute_and_dense_equal_stock_transformers_beyond_the_window(family):
    model, ids = tiny.model(family), tiny.ids(40)
    close(stream_losses(model, ids, "recompute", W, chunk=7), reference.recomputed_losses(model, ids, W))
    close(stream_losses(model, ids, "dense", W, chunk=7), reference.stock_losses(model, ids))


def test_a_stride_scores_the_end_of_each_recomputed_window():
    model, ids = tiny.model(), tiny.ids(W + 1 + 8)
    expected = [reference.stock_losses(model, ids[: W + 1])]
    expected += [reference.stock_losses(model, ids[shift : shift + W + 1])[-4:] for shift in (4, 8)]
    close(stream_losses(model, ids, "recompute", W, stride=4), torch.cat(expected))


@pytest.mark.parametrize("context", ["window", "sinks"])
def test_other_models_are_refused_with_the_reason(context):
    with pytest.raises(InputError, match=r'this model is "gpt2".*recompute or dense'):
        stream_losses(tiny.model("gpt2"), tiny.ids(9), context, W)


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_the_model_is_left_as_it_was(family):
    model, ids = tiny.model(family, attention_dropout=0.5), tiny.ids(30)
    expected, weights = reference.stock_losses(model, ids), copy.deepcopy(model.state_dict())
    implementation = model.config._attn_implementation
    close(stream_losses(model.train(), torch.tensor([ids]), "dense"), expected)
    assert all(module.training for module in model.modules())
    assert model.config._attn_implementation == implementation
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)
    assert torch.equal(reference.stock_losses(model.eval(), ids), expected)


@pytest.mark.parametrize("context", ["window", "sinks", "recompute", "dense"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_streams_shorter_than_the_sinks(context, count):
    model, ids = tiny.model(), tiny.ids(count)
    close(stream_losses(model, ids, context, W), reference.stock_losses(model, ids))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"context": "sink"}, 'did you mean "sinks"'),
        ({"window": 4}, "4 sinks fill the window"),
        ({"token_ids": []}, "empty"),
        ({"token_ids": [1, 97]}, "between 0 and 96"),
        ({"token_ids": [[1, 2], [3, 4]]}, "one stream"),
        ({"token_ids": [1] * 5000, "context": "dense"}, "trained on"),
        ({"token_ids": [1] * 5000, "window": 4500}, "trained on"),
    ],
)
def test_bad_arguments_name_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        stream_losses(tiny.model(), **{"token_ids": [1, 2, 3]} | arguments)


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, memhorizon.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {
        "torch",
        "transformers",
        "mlflow",
        "prefect",
        "distributed",
        "duckdb",
        "polars",
        "plotly",
        "numpy",
    }
    assert not heavy & set(loaded.split())
