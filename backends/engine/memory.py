"""How much of a GPU's memory this process can still use."""

import torch


def free_memory(device: torch.device) -> int:
    """Returns the bytes that this process may still allocate on a GPU, within its share of a shared one."""
    free, total = torch.cuda.mem_get_info(device)
    allocated = torch.cuda.memory_allocated(device)
    share = int(total * torch.cuda.get_per_process_memory_fraction(device))
    return max(0, min(free + torch.cuda.memory_reserved(device), share) - allocated)


def least_free_memory(model: torch.nn.Module) -> int | None:
    """Returns the free bytes of the fullest GPU that holds some of the model, or None if none does."""
    gpus = {weight.device for weight in model.parameters() if weight.is_cuda}
    return min(map(free_memory, gpus), default=None)
