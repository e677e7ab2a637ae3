"""FlashAttention (arXiv 2205.14135) over windows, sinks and trees of probes, with no mask in memory.

One launch serves every stream of a pass. A program takes one KV head and one tile: a few tokens of a stream,
each with all the query heads of that group. `attention/key_ranges.py` describes the tables that it reads.
"""

import functools
from typing import Any, NamedTuple, Protocol

import torch
import triton
import triton.language as tl
from torch import Tensor

_LOG2_E = tl.constexpr(1.4426950408889634)
_LOWEST = tl.constexpr(-1e30)  # the running maximum before any key. With -inf, a difference would be NaN.
_LARGE_SHARED_MEMORY = 200 * 1024  # bytes, as on an H100
_MIN_SPLIT_KEYS = 4096  # with fewer in each, joining the splits costs more than they save


class Scoring(Protocol):
    """The part of `AttentionLayer` that the kernel reads."""

    @property
    def scale(self) -> float: ...

    @property
    def softcap(self) -> float | None: ...

    @property
    def sink_logits(self) -> Tensor | None: ...


class Blocks(NamedTuple):
    rows: int  # query heads times tokens
    keys: int
    warps: int
    stages: int


class Tables(NamedTuple):
    """`KeyRanges` on a device, cut into tiles."""

    tiles: Tensor  # [tiles, 4]: the first token, the number of tokens, the first key's vector, and its entry
    queries: Tensor  # [tokens, 9]
    keys: Tensor  # [keys, 2]
    most_keys: int  # that any query sees, or more


@functools.cache
def block_sizes(device: torch.device, dtype: torch.dtype, group: int) -> Blocks:
    properties: Any = torch.cuda.get_device_properties(device)
    if dtype == torch.float32:
        blocks = Blocks(32, 32, 4, 1)
    elif properties.shared_memory_per_block_optin >= _LARGE_SHARED_MEMORY:
        blocks = Blocks(64, 64, 4, 3)
    else:
        blocks = Blocks(64, 64, 4, 2)
    return blocks._replace(rows=max(blocks.rows, triton.next_power_of_2(group)))


def attend(
    layer: Scoring, tables: Tables, query: Tensor, sink_query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    """Returns [tokens, heads, dim] for such queries and [batch, kv heads, keys, dim] keys, all contiguous."""
    (tokens, heads, dim), (_, kv_heads, columns, value_dim) = query.shape, value.shape
    group, tiles = heads // kv_heads, len(tables.tiles)
    blocks = block_sizes(query.device, query.dtype, group)
    # Flash-decoding: a few queries over many keys would leave most of the GPU idle, so the keys are split.
    splits = max(1, min(_processors(query.device) // (tiles * kv_heads), tables.most_keys // _MIN_SPLIT_KEYS))
    output = query.new_empty(splits, tokens, heads, value_dim)
    log_sums = query.new_empty(splits, tokens, heads, 1, dtype=torch.float32)
    with torch.cuda.device_of(query):
        _attend[tiles, kv_heads, splits](
            *(query, sink_query, key, value, layer.sink_logits, output, log_sums),
            *(tables.tiles, tables.queries, tables.keys, tokens, columns, layer.scale),
            *(layer.softcap or 0, heads, group, dim, value_dim, _padded(dim), _padded(value_dim)),
            *(blocks.rows, blocks.keys),
            num_warps=blocks.warps,
            num_stages=blocks.stages,
        )
    return output[0] if splits == 1 else (output * log_sums.softmax(0)).sum(0).to(query.dtype)


def _padded(dim: int) -> int:
    return max(16, 1 << (dim - 1).bit_length())


@functools.cache
def _processors(device: torch.device) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


# Nothing that varies between passes is specialised, so that no compilation falls into a timed call.
@triton.jit(do_not_specialize=["tokens", "columns"])
def _attend(
    query: tl.tensor,
    sink_query: tl.tensor,
    key: tl.tensor,
    value: tl.tensor,
    sink_logits: tl.tensor,
    output: tl.tensor,
    log_sums: tl.tensor,
    tile_table: tl.tensor,
    query_table: tl.tensor,
    key_table: tl.tensor,
    tokens: tl.tensor,
    columns: tl.tensor,
    scale: tl.tensor,
    SOFTCAP: tl.constexpr,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    DIM: tl.constexpr,
    VALUE_DIM: tl.constexpr,
    DIM_BLOCK: tl.constexpr,
    VALUE_BLOCK: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    # The last tiles of a causal pass are the longest, so they start first.
    tile = tile_table + 4 * (tl.num_programs(0) - 1 - tl.program_id(0))
    kv_head, split, splits = tl.program_id(1), tl.program_id(2), tl.num_programs(2)
    rows, count = tl.arange(0, ROWS), tl.load(tile + 1).to(tl.int32)
    token = tl.load(tile) + tl.minimum(rows // GROUP, count - 1)  # spare rows repeat the last token
    head = kv_head * GROUP + rows % GROUP
    vector = tl.load(tile + 2) + kv_head.to(tl.int64) * columns
    key, value, key_table = key + vector * DIM, value + vector * VALUE_DIM, key_table + 2 * tl.load(tile + 3)

    entry = query_table + 9 * token
    own, first = tl.load(entry).to(tl.int32), tl.load(entry + 1).to(tl.int32)
    sink_end, end = tl.max(tl.load(entry + 3).to(tl.int32)), tl.max(own) + 1
    # All the tile's queries see the keys from `common` on, for so many whole blocks, which need no mask.
    start, common = tl.min(first), tl.max(first)
    blocks = tl.maximum(tl.min(tl.load(entry + 2).to(tl.int32)) - common, 0) // KEYS
    common_end = common + blocks * KEYS
    if split > 0:  # the first split takes all the keys that need a mask
        sink_end, start, end = sink_end * 0, common, common_end

    dims = tl.arange(0, DIM_BLOCK)[None, :]
    at = (token * HEADS + head)[:, None] * DIM + dims
    sums = tl.zeros([ROWS, VALUE_BLOCK], tl.float32)
    highest, total = tl.full([ROWS], _LOWEST, tl.float32), tl.zeros([ROWS], tl.float32)
    if sink_logits is not None:
        highest = tl.where(split == 0, tl.load(sink_logits + head).to(tl.float32) * _LOG2_E, highest)
        total = tl.where(split == 0, 1.0, total)

    q, sinks = tl.load(sink_query + at, dims < DIM, 0), tl.load(entry + 4)
    for block in tl.range(0, sink_end, KEYS, num_stages=1):
        index = block + tl.arange(0, KEYS)
        seen, positions = _ancestors(key_table, index, sink_end, own)
        seen &= (positions < sinks[:, None]) & (positions >= tl.load(entry + 5)[:, None])
        k, v = (
            _load(key, index, sink_end, DIM, DIM_BLOCK),
            _load(value, index, sink_end, VALUE_DIM, VALUE_BLOCK),
        )
        sums, highest, total = _accumulate(sums, highest, total, q, k, v, seen, scale, SOFTCAP)

    q = tl.load(query + at, dims < DIM, 0)
    for block in range(blocks * split // splits, blocks * (split + 1) // splits):
        index = common + block * KEYS + tl.arange(0, KEYS)
        k, v = _load(key, index, None, DIM, DIM_BLOCK), _load(value, index, None, VALUE_DIM, VALUE_BLOCK)
        sums, highest, total = _accumulate(sums, highest, total, q, k, v, None, scale, SOFTCAP)

    # The keys before and after the common ones, without those that all the tile's queries skip.
    skip_start, skip_end = tl.load(entry + 7).to(tl.int32), tl.load(entry + 8).to(tl.int32)
    gap = tl.maximum(tl.max(skip_start), common_end)
    gap_keys, oldest = tl.maximum(tl.min(skip_end) - gap, 0), tl.load(entry + 6)[:, None]
    for block in tl.range(start, end - (common_end - common) - gap_keys, KEYS, num_stages=1):
        index = block + tl.arange(0, KEYS)
        index = tl.where(index < common, index, index + (common_end - common))
        index = tl.where(index < gap, index, index + gap_keys)
        seen, positions = _ancestors(key_table, index, end, own)
        seen &= (index[None, :] < skip_start[:, None]) | (index[None, :] >= skip_end[:, None])
        k, v = _load(key, index, end, DIM, DIM_BLOCK), _load(value, index, end, VALUE_DIM, VALUE_BLOCK)
        sums, highest, total = _accumulate(
            sums, highest, total, q, k, v, seen & (positions >= oldest), scale, SOFTCAP
        )

    place, is_row = (split.to(tl.int64) * tokens + token) * HEADS + head, rows // GROUP < count
    dims = tl.arange(0, VALUE_BLOCK)[None, :]
    mean = sums / tl.where(total == 0, 1.0, total)[:, None]  # a split may have no key
    tl.store(output + place[:, None] * VALUE_DIM + dims, mean, is_row[:, None] & (dims < VALUE_DIM))
    tl.store(log_sums + place, (highest + tl.log2(total)) / _LOG2_E, is_row)


@triton.jit
def _ancestors(key_table: tl.tensor, index: tl.tensor, end: tl.tensor, own: tl.tensor) -> tl.tuple:
    """Returns whether each key is on the path to each query, and the keys' [1, keys] positions."""
    positions = tl.load(key_table + 2 * index, index < end, 0)
    ends = tl.load(key_table + 2 * index + 1, index < end, 0).to(tl.int32)
    return (index[None, :] <= own[:, None]) & (own[:, None] < ends[None, :]), positions[None, :]


@triton.jit
def _load(
    vectors: tl.tensor, index: tl.tensor, end: tl.tensor, DIM: tl.constexpr, BLOCK: tl.constexpr
) -> tl.tensor:
    dims = tl.arange(0, BLOCK)[None, :]
    inside = dims < DIM
    if end is not None:
        inside = inside & (index[:, None] < end)
    return tl.load(vectors + index[:, None] * DIM + dims, inside, 0)


@triton.jit
def _accumulate(
    sums: tl.tensor,
    highest: tl.tensor,
    total: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    seen: tl.tensor,
    scale: tl.tensor,
    SOFTCAP: tl.constexpr,
) -> tl.tuple:
    """One step of the online softmax, in base 2. Three TF32 products are as exact as one in float32."""
    scores = tl.dot(q, k.T, input_precision="tf32x3")
    if SOFTCAP > 0:
        scores = (2 * tl.sigmoid(scores * (2 * scale / SOFTCAP)) - 1) * (SOFTCAP * _LOG2_E)  # a tanh
    else:
        scores *= scale * _LOG2_E
    if seen is not None:
        scores = tl.where(seen, scores, float("-inf"))
    new_highest = tl.maximum(highest, tl.max(scores, 1))
    weights, decay = tl.exp2(scores - new_highest[:, None]), tl.exp2(highest - new_highest)
    sums = tl.dot(weights.to(v.dtype), v, sums * decay[:, None], input_precision="tf32x3")
    return sums, new_highest, total * decay + tl.sum(weights, 1)
