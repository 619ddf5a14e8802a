"""Make a transformers config small, by what its settings are called."""

from collections.abc import Iterator
from typing import Any

VOCABULARY = 128
DEPTH = 2

_WIDTHS = (
    "hidden_size", "d_model", "n_embd", "embed_dim", "dim", "hidden_dim", "embedding_size", "emb_dim", "d_embed",
    "projection_dim", "word_embed_proj_dim", "out_hidden_size", "output_hidden_size", "pooler_hidden_size",
    "embedding_dim", "input_embedding_size", "output_embedding_size", "entity_emb_size", "lru_width",
    "attention_hidden_size", "cross_attention_hidden_size", "encoder_hidden_size", "decoder_hidden_size",
)  # fmt: skip
_INNER = ("intermediate_size", "ffn_dim", "ffn_hidden_size", "d_ff", "d_inner", "n_inner", "dff", "mlp_dim")
_HEADS = ("attention_heads", "num_heads", "n_head", "n_heads", "key_value_heads", "kv_heads")
_HEAD_WIDTHS = ("head_dim", "d_kv", "d_head", "kv_channels", "head_size")
_DEPTHS = ("_layers", "n_layer", "depth", "num_blocks")
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
_FIXED = {
    "num_experts_per_tok": 2, "num_experts_per_token": 2, "moe_topk": 2, "moe_k": 2, "top_k_experts": 2, "n_group": 1,
    "topk_group": 1, "first_k_dense_replace": 1, "num_kv_shared_layers": 0, "kv_lora_rank": 16, "q_lora_rank": 16,
    "rotary_dim": 8, "num_queries": 6, "mamba_n_heads": 4, "mamba_num_heads": 4, "mamba_d_head": 16,
    "mamba_n_groups": 1, "n_groups": 1, "mamba_d_state": 8, "mamba_d_ssm": 64, "ssm_state_size": 8, "state_size": 8,
    "mamba_chunk_size": 8, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2,
    "linear_num_key_heads": 2, "linear_num_value_heads": 2, "max_source_positions": 32, "codebook_size": 32,
}  # fmt: skip


def variants(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The smallest first. Many models tie their widths together in ways of their own, and some their depths."""
    yield _shrunk(settings, narrow=True, shallow=True)
    yield _shrunk(settings, narrow=True, shallow=True, keeps_heads=True)
    yield _shrunk(settings, narrow=False, shallow=True)
    yield _shrunk(settings, narrow=True, shallow=False)


def _shrunk(settings: dict[str, Any], narrow: bool, shallow: bool, keeps_heads: bool = False) -> dict[str, Any]:
    """`keeps_heads` leaves each head as wide as it is, for rotary embeddings that are cut into fixed parts."""
    depths = {value for name, value in settings.items() if name.endswith(_DEPTHS) and _is_size(value)}
    if "depths" in settings:  # the layers are then stages, which have to stay
        depths = set()
    width = next((settings[name] for name in _WIDTHS if _is_size(settings.get(name))), 32)
    heads = next((value for name, value in settings.items() if name.endswith(_HEADS) and _is_size(value)), 1)
    small = {}
    for name, value in settings.items():
        if isinstance(value, dict) and name.endswith("config"):
            value = _shrunk(value, narrow, shallow, keeps_heads)
        elif name.endswith(("token_id", "token_index", "_token_ids", "_index")) and value is not None:
            value = [_token(one) for one in value] if isinstance(value, list) else _token(value)
        elif isinstance(value, list | tuple) and shallow:
            value = _shortened(name, list(value), depths)
        elif not _is_size(value):
            pass
        elif "vocab_size" in name:
            value = min(value, VOCABULARY)
        elif name in _FIXED and (narrow or "expert" in name or "group" in name):
            value = min(value, _FIXED[name])
        elif name.endswith(_EXPERTS):
            value = min(value, 4)
        elif name.endswith(_DEPTHS) and shallow and depths:
            value = min(value, DEPTH)
        elif name.endswith(_INNER):
            value = min(value, 48)
        elif name == "image_size" and _is_size(settings.get("patch_size")) and "window_size" not in settings:
            value = min(value, max(settings["patch_size"] * 4, 64))
        elif narrow and name in _WIDTHS:
            value = min(value, 2 * (width // heads)) if keeps_heads else 32
        elif narrow and name.endswith(_HEADS):
            value = min(value, 2)
        elif narrow and name.endswith(_HEAD_WIDTHS) and not keeps_heads:
            value = 16
        small[name] = value
    return small


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0


def _token(value: Any) -> Any:
    """Special tokens go to the top of the vocabulary, which the inputs leave alone."""
    return VOCABULARY - 1 - value % 32 if _is_size(value) and value >= VOCABULARY else value


def _shortened(name: str, values: list[Any], depths: set[int]) -> list[Any]:
    if name.endswith("depths") or name == "num_block_repeats":
        return [min(depth, DEPTH) if _is_size(depth) else depth for depth in values]
    if name == "conv_dim":
        return [16] * len(values)
    if len(values) not in depths or len(values) <= DEPTH:
        return values
    other = next((value for value in values if value != values[0]), values[0])  # keep two kinds of layer
    return [values[0], other]
