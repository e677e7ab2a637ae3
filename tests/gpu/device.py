"""Tests that need a GPU. Each compares with an answer from the CPU, in float32."""

import pytest
import torch

DEVICE = "cuda"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
