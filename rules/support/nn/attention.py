"""Scaled dot-product and multi-head attention."""

from __future__ import annotations

import functools
import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from ..core.compiling import _static
from ..core.hardware import _ON_ASCEND, _ON_CPU
from ..core.operands import _choose, _is_readable
from .activations import softmax
from .dropouts import dropout
from .initializers import init_zeros_, xavier_normal_, xavier_uniform_
from .layer_bases import _Layer, _new_parameter
from .linear_layers import NonDynamicallyQuantizableLinear, linear
from .padding import pad


def _additive_mask(mask: Tensor, dtype: Any) -> Tensor:
    """A mask to add to the scores. A Boolean mask is true where attention is barred."""
    if mask.is_floating_point():
        return mask.astype(dtype)
    return _choose(mask.astype(ms.bool_), -math.inf, 0.0).astype(dtype)


def _barred_queries(mask: Tensor) -> Tensor:
    return ops.all(mask.astype(ms.float32) == -math.inf, -1, True)


@_static
@functools.lru_cache(maxsize=8)
def _small_causal_mask(rows: int, columns: int, dtype: Any) -> Tensor:
    return Tensor(np.triu(np.full((rows, columns), -math.inf, np.float32), 1), dtype)


def _causal_mask(rows: int, columns: int, dtype: Any) -> Tensor:
    if rows * columns <= 2**20:
        return _small_causal_mask(rows, columns, dtype)
    return _additive_mask(ops.arange(rows).unsqueeze(1) < ops.arange(columns), dtype)


def _attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, scale: float | None, may_bar: bool = True
) -> tuple[Tensor, Tensor | None]:
    """The weights, and perhaps a factor for each query: 0 if it may attend to nothing, and NaN if a score is."""
    scores = ops.matmul(query * (query.shape[-1] ** -0.5 if scale is None else float(scale)), key.swapaxes(-1, -2))
    factor = None
    if not scores.size:
        return scores, factor
    if _ON_CPU and not (_is_readable() and math.isfinite(scores.sum().item())):  # its fast kernel drops a NaN
        factor = (ops.stop_gradient(scores) * 0).sum(-1, keepdim=True) + 1
    if mask is not None and may_bar:
        barred = _barred_queries(mask)
        mask, factor = _choose(barred, 0.0, mask), _times(ops.logical_not(barred).astype(scores.dtype), factor)
    scores = scores if mask is None else scores + mask
    return ops.softmax(scores, -1) if scores.dtype == ms.float32 else softmax(scores, -1), factor


def _times(values: Tensor, factor: Tensor | None) -> Tensor:
    return values if factor is None else values * factor


def _fits_flash_attention(query: Tensor, key: Tensor, value: Tensor) -> bool:
    if query.dtype not in (ms.float16, ms.bfloat16) or key.dtype != query.dtype or value.dtype != query.dtype:
        return False
    if query.ndim != 4 or key.ndim != 4 or key.shape != value.shape or not (query.size and key.size):
        return False
    is_aligned = query.shape[0] == key.shape[0] and query.shape[1] % key.shape[1] == 0
    return is_aligned and query.shape[3] % 16 == 0 and query.shape[3] <= 256


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """MindSpore has no such function. On Ascend this is flash attention where that fits."""
    if _ON_ASCEND and attn_mask is None and not dropout_p and _fits_flash_attention(query, key, value):
        barred = ops.arange(query.shape[2]).unsqueeze(1) < ops.arange(key.shape[2]) if is_causal else None
        factor = query.shape[3] ** -0.5 if scale is None else float(scale)
        return ops.flash_attention_score(
            query, key, value, query.shape[1], attn_mask=barred, scalar_value=factor, input_layout="BNSD"
        )
    if enable_gqa:
        heads = query.shape[-3]
        key, value = [ops.gather(x, ops.arange(heads) * x.shape[-3] // heads, x.ndim - 3) for x in (key, value)]
    may_bar = attn_mask is not None
    if attn_mask is not None:
        attn_mask = _additive_mask(~attn_mask if attn_mask.dtype == ms.bool_ else attn_mask, query.dtype)
    if is_causal:
        causal = _causal_mask(query.shape[-2], key.shape[-2], query.dtype)
        attn_mask = causal if attn_mask is None else attn_mask + causal
    shares, factors = _attention_weights(query, key, attn_mask, scale, may_bar)
    return _times(ops.matmul(dropout(shares, dropout_p), value), factors)


def _head_mask(attn_mask: Tensor | None, key_padding_mask: Tensor | None, shape: tuple[int, ...], dtype: Any) -> Any:
    """Both masks as one, which broadcasts to `shape`: batch, heads, queries, keys."""
    batch, heads, queries, keys = shape
    mask = None
    if attn_mask is not None:
        if attn_mask.shape not in ((queries, keys), (batch * heads, queries, keys)):
            raise ValueError(f"attn_mask of shape {attn_mask.shape} does not fit scores of shape {shape}")
        mask = _additive_mask(attn_mask if attn_mask.ndim == 2 else attn_mask.reshape(shape), dtype)
    if key_padding_mask is not None:
        if key_padding_mask.shape not in ((batch, keys), (keys,)):
            raise ValueError(f"key_padding_mask of shape {key_padding_mask.shape} does not fit scores of shape {shape}")
        padding = _additive_mask(key_padding_mask, dtype).reshape(batch, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Attention over inputs laid out as steps, batch, features, or with no batch axis."""
    if query.shape[-1] != embed_dim_to_check:
        raise ValueError(f"expected {embed_dim_to_check} features, got the shape {query.shape}")
    if is_causal and attn_mask is None:
        raise ValueError("is_causal only describes attn_mask, which is missing")
    batch, heads = query.shape[1] if query.ndim == 3 else 1, int(num_heads)
    width = query.shape[-1] // heads
    weights = (
        (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else ops.chunk(in_proj_weight, 3)
    )
    biases = (None,) * 3 if in_proj_bias is None else ops.chunk(in_proj_bias, 3)
    q, k, v = [
        linear(x, weight, bias).reshape(-1, batch, heads, width).permute(1, 2, 0, 3)
        for x, weight, bias in zip((query, key, value), weights, biases)
    ]
    k = k if static_k is None else static_k.reshape(batch, heads, -1, width)
    v = v if static_v is None else static_v.reshape(batch, heads, -1, width)
    if is_causal and key_padding_mask is None and not need_weights:
        # PyTorch then trusts the hint, and lays its own mask over the added keys too.
        attn_mask = None
    mask = _head_mask(attn_mask, key_padding_mask, (batch, heads, q.shape[2], k.shape[2]), q.dtype)
    if bias_k is not None and bias_v is not None:
        k = ops.cat([k, bias_k.reshape(1, heads, 1, width).tile((batch, 1, 1, 1))], 2)
        v = ops.cat([v, bias_v.reshape(1, heads, 1, width).tile((batch, 1, 1, 1))], 2)
    if add_zero_attn:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    if mask is None and is_causal:
        mask = _causal_mask(q.shape[2], k.shape[2], q.dtype)
    elif mask is not None and mask.shape[-1] < k.shape[2]:
        mask = pad(mask, (0, k.shape[2] - mask.shape[-1]))
    shares, factors = _attention_weights(q, k, mask, None)
    shares = _times(shares, factors)
    if need_weights and mask is not None:
        # When it returns the weights, PyTorch gives NaN for a query that may attend to nothing.
        shares = shares * _choose(_barred_queries(mask), math.nan, 1.0).astype(shares.dtype)
    shares = dropout(shares, dropout_p, training)
    output = linear(ops.matmul(shares, v).permute(2, 0, 1, 3).reshape(query.shape), out_proj_weight, out_proj_bias)
    if not need_weights:
        return output, None
    shares = shares.mean(1) if average_attn_weights else shares
    return output, shares if query.ndim == 3 else shares.squeeze(0)


class MultiheadAttention(_Layer, nn.MultiheadAttention):
    """With PyTorch's attributes and initial values: `nn.MultiheadAttention` starts with a random output bias."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        if embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide {embed_dim} features")
        self._configure(embed_dim=embed_dim, num_heads=num_heads, dropout=dropout, batch_first=batch_first)
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.head_dim, self.add_zero_attn = embed_dim // num_heads, add_zero_attn
        joint = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        parameters = {
            "in_proj_weight": (joint, (3 * embed_dim, embed_dim)),
            "q_proj_weight": (not joint, (embed_dim, embed_dim)),
            "k_proj_weight": (not joint, (embed_dim, self.kdim)),
            "v_proj_weight": (not joint, (embed_dim, self.vdim)),
            "in_proj_bias": (bias, (3 * embed_dim,)),
            "bias_k": (add_bias_kv, (1, 1, embed_dim)),
            "bias_v": (add_bias_kv, (1, 1, embed_dim)),
        }
        for name, (wanted, shape) in parameters.items():
            self.insert_param_to_cell(name, _new_parameter(shape, dtype) if wanted else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, dtype=dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        groups = {
            xavier_uniform_: (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            xavier_normal_: (self.bias_k, self.bias_v),
            init_zeros_: (self.in_proj_bias, self.out_proj.bias),
        }
        for fill, parameters in groups.items():
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        swap = self.batch_first and query.ndim == 3
        if swap:
            query, key, value = [x.swapaxes(0, 1) for x in (query, key, value)]
        output, shares = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.swapaxes(0, 1) if swap else output, shares
