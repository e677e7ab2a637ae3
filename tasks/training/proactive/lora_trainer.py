"""Trains a LoRA adapter by supervised fine-tuning (SFT) and by GRPO, with peft and TRL."""

import tempfile
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
import trl
from datasets import Dataset, disable_progress_bars
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from transformers import PrinterCallback, set_seed

from memhorizon.backends.models.files import load_model
from memhorizon.backends.models.lora import DOWN, UP
from memhorizon.backends.models.tokenizer import StreamTokenizer
from memhorizon.core.errors import require
from memhorizon.core.suite.model import ModelFiles
from memhorizon.tasks.training.proactive.teacher import Example, Trace

_WARMUP_STEPS = 5
_SFT_BATCH = 4  # examples
_SFT_RATE, _GRPO_RATE = 1e-3, 1e-4


def check_device(device: str) -> None:
    require(
        device == "cpu" or torch.cuda.device_count() == 1,
        "TRL trains on every GPU that it sees; use device auto, and choose one with CUDA_VISIBLE_DEVICES",
    )


class LoraTrainer:
    """A copy of the model in float32, with one adapter that both stages train."""

    def __init__(
        self, files: ModelFiles, tokenizer: StreamTokenizer, device: str, rank: int, seed: int
    ) -> None:
        disable_progress_bars()
        set_seed(seed % 2**32)
        base = load_model(files, "float32")
        lora = LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        self.model: Any = get_peft_model(base, lora)
        self._folder = tempfile.TemporaryDirectory()  # TRL needs one, though nothing is saved there
        self._tokenizer = tokenizer
        self._settings: dict[str, Any] = {
            "output_dir": self._folder.name,
            "seed": seed % 2**32,
            "use_cpu": device == "cpu",
            "bf16": False,
            "activation_checkpointing": False,
            "logging_steps": 1,
            "save_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
            "dataloader_pin_memory": False,
        }

    def adapter(self) -> dict[str, torch.Tensor]:
        """Returns the adapter's tensors in the form that a reader applies."""
        tensors = {}
        for name, layer in self.model.get_base_model().named_modules():
            if isinstance(layer, LoraLayer):
                down, up = (part["default"].get_parameter("weight") for part in (layer.lora_A, layer.lora_B))
                tensors[name + DOWN] = down.detach().cpu().clone()
                tensors[name + UP] = up.detach().cpu() * layer.scaling["default"]
        return tensors

    def sft(self, examples: Sequence[Example], epochs: int) -> list[float]:
        """Fine-tunes on the examples' replies, and returns the loss at each step."""
        tokenizer, rows = self._tokenizer, []
        for example in examples:  # tokenised as a store's request will be
            prompt = tokenizer.chat(example.messages)
            reply = [*tokenizer.encode(example.reply), tokenizer.end]
            mask = [0] * len(prompt) + [1] * len(reply)
            rows.append({"input_ids": prompt + reply, "completion_mask": mask})
        config = trl.SFTConfig(
            num_train_epochs=epochs,
            learning_rate=_SFT_RATE,
            warmup_steps=_WARMUP_STEPS,
            per_device_train_batch_size=1,  # so that no time goes on padding
            gradient_accumulation_steps=_SFT_BATCH,
            completion_only_loss=True,
            max_length=None,
            **self._settings,
        )
        data = Dataset.from_list(rows)
        trainer = trl.SFTTrainer(self.model, config, train_dataset=data, processing_class=tokenizer.inner)
        return _train(trainer, "loss")

    def grpo(
        self, pivots: Sequence[Trace], group: int, reward: Callable[[Trace, list[str]], list[float]]
    ) -> list[float]:
        """Takes one step on each pivot's group of sampled replies, and returns each step's mean reward."""

        def verifier(completions: list[str], pivot: list[int], **_: object) -> list[float]:
            groups = groupby(zip(pivot, completions, strict=True), itemgetter(0))
            return [r for index, pairs in groups for r in reward(pivots[index], [text for _, text in pairs])]

        tokenizer = self._tokenizer
        prompts = [_as_text(tokenizer.chat(trace.pivot or ()), tokenizer) for trace in pivots]
        data = Dataset.from_dict({"prompt": prompts, "pivot": range(len(pivots))})
        config = trl.GRPOConfig(
            num_train_epochs=1,
            learning_rate=_GRPO_RATE,
            num_generations=group,
            per_device_train_batch_size=group,
            max_completion_length=pivots[0].store.reply_tokens,
            beta=0.0,
            **self._settings,
        )
        trainer = trl.GRPOTrainer(self.model, verifier, config, data, processing_class=tokenizer.inner)
        return _train(trainer, "reward")


def _as_text(tokens: list[int], tokenizer: StreamTokenizer) -> str:
    """Returns a prompt without its BOS tokens, which TRL adds again."""
    start = len(tokenizer.prefix) if tokens[: len(tokenizer.prefix)] == tokenizer.prefix else 0
    text: str = tokenizer.inner.decode(tokens[start:])
    return text


def _train(trainer: Any, curve: str) -> list[float]:
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return [float(row[curve]) for row in trainer.state.log_history if curve in row]
