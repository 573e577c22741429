"""Small random language models as files, and a reference for them in NumPy's float64."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SHOWN = [*range(33, 127), *range(161, 173), *range(174, 256)]
_HIDDEN = [byte for byte in range(256) if byte not in _SHOWN]
# Token n is byte n, so random tokens cut characters apart.
BYTES = [chr(byte if byte in _SHOWN else 256 + _HIDDEN.index(byte)) for byte in range(256)]
MERGES = ["h e", "t he", "Ġ the"]
CONTROL = ["<|im_start|>", "<|im_end|>"]
TOKENS = [*BYTES, *(merge.replace(" ", "") for merge in MERGES), *CONTROL]
START, END = len(TOKENS) - 2, len(TOKENS) - 1
VOCABULARY = len(TOKENS) + 3  # Real tables are padded too.
LLAMA = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 400,
    "rms_norm_eps": 2.0**-17,
    "rope_theta": 1000.0,
    "eos_token_id": END,
}


def llama_weights(config=LLAMA, seed=0):
    rng = np.random.default_rng(seed)
    width, hidden = config["hidden_size"], config["intermediate_size"]
    keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes = {"model.embed_tokens": (VOCABULARY, width), "lm_head": (VOCABULARY, width)}
    shapes["model.norm"] = (width,)
    for layer in range(config["num_hidden_layers"]):
        shapes |= {
            f"model.layers.{layer}.{name}": shape
            for name, shape in {
                "input_layernorm": (width,),
                "post_attention_layernorm": (width,),
                "self_attn.q_proj": (width, width),
                "self_attn.k_proj": (keys, width),
                "self_attn.v_proj": (keys, width),
                "self_attn.o_proj": (width, width),
                "mlp.gate_proj": (hidden, width),
                "mlp.up_proj": (hidden, width),
                "mlp.down_proj": (width, hidden),
            }.items()
        }
    return {
        f"{name}.weight": np.float32(
            rng.normal(0, 1.5 / np.sqrt(shape[1]), shape)
            if shape[1:]
            else rng.uniform(0.5, 1.5, shape)
        )
        for name, shape in shapes.items()
    }


def reference_logits(weights, tokens, config=LLAMA):
    w = {name.removesuffix(".weight"): x.astype(float) for name, x in weights.items()}
    count, heads = len(tokens), config["num_attention_heads"]
    depth = config["hidden_size"] // heads
    turns = np.exp(
        1j * np.arange(count)[:, None] * config["rope_theta"] ** (-np.arange(0, depth, 2) / depth)
    )

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * w[name]

    def rotated(x):
        z = (x[..., : depth // 2] + 1j * x[..., depth // 2 :]) * turns
        return np.concatenate([z.real, z.imag], -1)

    x = w["model.embed_tokens"][tokens]
    for at in (f"model.layers.{layer}." for layer in range(config["num_hidden_layers"])):
        h = norm(x, at + "input_layernorm")
        q, k, v = (
            (h @ w[f"{at}self_attn.{p}_proj"].T).reshape(count, -1, depth).swapaxes(0, 1)
            for p in "qkv"
        )
        k, v = (y.repeat(heads // len(y), 0) for y in (k, v))
        scores = np.exp(rotated(q) @ rotated(k).mT / np.sqrt(depth)) * np.tri(count)
        mixed = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + mixed @ w[at + "self_attn.o_proj"].T
        h = norm(x, at + "post_attention_layernorm")
        gate, up = h @ w[at + "mlp.gate_proj"].T, h @ w[at + "mlp.up_proj"].T
        x = x + (gate / (1 + np.exp(-gate)) * up) @ w[at + "mlp.down_proj"].T
    return norm(x, "model.norm") @ w["lm_head"].T


def write_folder(folder, weights=None, template=TEMPLATE, **changes):
    folder.mkdir(exist_ok=True)
    save_file(weights or llama_weights(), folder / "model.safetensors")
    level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": TOKENS.index(x), "content": x, "special": True, **flags} for x in CONTROL
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": {x: i for i, x in enumerate(TOKENS)}, "merges": MERGES},
    }
    for name, value in {
        "config": LLAMA | changes,
        "tokenizer": tokenizer,
        "tokenizer_config": {"chat_template": template, "eos_token": CONTROL[1]},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(value))
    return folder


def byte_vocabulary(writer):
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(TOKENS)
    writer.add_token_types([3 if token in CONTROL else 1 for token in TOKENS])
    writer.add_token_merges(MERGES)
    writer.add_eos_token_id(END)
    writer.add_chat_template(TEMPLATE)


def write_gguf(
    path,
    weights=None,
    config=LLAMA,
    encode=None,
    vocabulary=byte_vocabulary,
    metadata=(),
    **options,
):
    """`encode` gives a matrix's bytes and type."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary(writer)
    for key, value in dict(metadata).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, x in (weights or llama_weights(config)).items():
        data, kind = encode(name, x) if encode and x.ndim == 2 else (x, None)
        if "q_proj" in name or "k_proj" in name:
            data = data.reshape(-1, 2, half, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        writer.add_tensor(names.get_name(name, [".weight"]) or name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
