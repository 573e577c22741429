"""Models in Hugging Face's layout: config.json, tokenizer.json and safetensors."""

import functools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf

from mindc import _core, flow
from mindc._errors import CompileError, FileError, MissingFileError
from mindc.llm import _rope
from mindc.llm._architectures import ACTIVATIONS, ARCHITECTURES
from mindc.llm._chat import ChatTemplate
from mindc.llm._config import Config, Rope, Settings
from mindc.llm._matrices import Matrix
from mindc.llm._tokenizer import Tokenizer
from mindc.llm._weights import Checkpoint

_TEXT_FILES = [
    *("generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "chat_template.jinja", "model.safetensors.index.json"),
]
# Old checkpoints stored these, which follow from the configuration.
_DERIVED = (".rotary_emb.inv_freq", ".attn.bias", ".attn.masked_bias")


def download(name: str) -> Path:
    """The folder of `owner/model`, or the file of `owner/model/file.gguf`."""
    import huggingface_hub as hub

    try:
        if name.endswith(".gguf"):
            owner, model, file = name.split("/", 2)
            return Path(hub.hf_hub_download(f"{owner}/{model}", file))
        # The configuration comes first, so that a model that would be refused is not downloaded.
        config = Path(hub.hf_hub_download(name, "config.json"))
        _config(_settings(config))
        wanted = [*_TEXT_FILES, "model.safetensors", "model-*.safetensors"]
        return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except CompileError:
        raise
    # The errors of the library's HTTP client share no base with its own.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise FileError(f"{name} is no file or folder, and Hugging Face gave: {reason}") from error


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise MissingFileError(f"{path.parent} has no {path.name}") from None
    except (ValueError, RecursionError) as error:
        raise CompileError(f"{path} is not JSON: {error}") from None


def _settings(path: Path, is_optional: bool = False) -> Settings:
    return Settings(str(path), {} if is_optional and not path.exists() else _json(path))


def _rope_of(settings: Settings, depth: int, context: int) -> Rope:
    key = "rope_scaling" if "rope_scaling" in settings else "rope_parameters"
    given = Settings(f"{settings.source}: {key}", settings.get(key, dict, {}))
    for unknown in ("mscale", "mscale_all_dim", "mrope_section", "full_attention"):
        if unknown in given:
            raise given.unsupported(unknown)
    scaling = given.choice(
        "rope_type" if "rope_type" in given else "type", _rope.SCALINGS, "default"
    )
    share = given.number("partial_rotary_factor", settings.number("partial_rotary_factor", 1))
    original = given.count("original_max_position_embeddings", context)
    is_llama3 = scaling == "llama3"
    return Rope(
        theta=given.number("rope_theta", settings.number("rope_theta", 10000)),
        features=int(depth * min(share, 1)),
        scaling=scaling,
        factor=1 if scaling == "default" else given.number("factor", context / original),
        original_context=original,
        slow=given.number("low_freq_factor") if is_llama3 else given.number("beta_slow", 1),
        fast=given.number("high_freq_factor") if is_llama3 else given.number("beta_fast", 32),
        truncates=given.get("truncate", bool, True),
        amplitude=given.number("attention_factor", None),
    )


def _for_each_layer(
    settings: Settings, key: str, known: list[Any], default: list[Any]
) -> list[Any]:
    listed = settings.get(key, list, default)
    if len(listed) < len(default) or not all(entry in known for entry in listed):
        raise settings.unsupported(key)
    return list(listed[: len(default)])


def _windows(settings: Settings, architecture: str, layers: range) -> tuple[int | None, ...]:
    is_used = architecture == "mistral" or settings.get("use_sliding_window", bool, False)
    window = settings.count("sliding_window", None) if is_used else None
    first = settings.get("max_window_layers", int, 28) if architecture.startswith("qwen") else 0
    kinds = ["full_attention", "sliding_attention"]
    usual = [kinds[layer >= first] for layer in layers]
    return tuple(
        window if kind == kinds[1] else None
        for kind in _for_each_layer(settings, "layer_types", kinds, usual)
    )


def _gpt2_config(settings: Settings) -> Config:
    width, heads, layers = (
        settings.count("n_embd"),
        settings.count("n_head"),
        settings.layers("n_layer"),
    )
    depth = max(width // heads, 1)
    scale = 1 / math.sqrt(depth) if settings.get("scale_attn_weights", bool, True) else 1.0
    by_layer = settings.get("scale_attn_by_inverse_layer_idx", bool, False)
    return Config(
        architecture="gpt2",
        vocabulary=settings.count("vocab_size"),
        width=width,
        hidden=settings.count("n_inner", 4 * width),
        heads=heads,
        cache_heads=heads,
        depth=depth,
        context=settings.count("n_positions"),
        epsilon=settings.number("layer_norm_epsilon", 1e-5),
        activation=settings.choice("activation_function", ACTIVATIONS, "gelu_new"),
        windows=(None,) * len(layers),
        rotates=(False,) * len(layers),
        score_scales=tuple(scale / (layer + 1 if by_layer else 1) for layer in layers),
        rope=None,
    )


def _config(settings: Settings) -> Config:
    architecture = settings.choice("model_type", ARCHITECTURES)
    if "quantization_config" in settings:
        raise settings.unsupported("quantization_config", "use the float weights or a GGUF file")
    if architecture == "gpt2":
        return _gpt2_config(settings)
    width, heads = settings.count("hidden_size"), settings.count("num_attention_heads")
    depth = settings.count("head_dim", 128 if architecture == "qwen3" else max(width // heads, 1))
    layers, context = (
        settings.layers("num_hidden_layers"),
        settings.count("max_position_embeddings"),
    )
    interval = (
        settings.count("no_rope_layer_interval", 4) if architecture == "smollm3" else math.inf
    )
    rotating = [(layer + 1) % interval != 0 for layer in layers]
    return Config(
        architecture=architecture,
        vocabulary=settings.count("vocab_size"),
        width=width,
        hidden=settings.count("intermediate_size"),
        heads=heads,
        cache_heads=settings.count("num_key_value_heads", heads),
        depth=depth,
        context=context,
        epsilon=settings.number("rms_norm_eps", 1e-6),
        activation=settings.choice("hidden_act", ACTIVATIONS, "silu"),
        windows=_windows(settings, architecture, layers),
        rotates=tuple(map(bool, _for_each_layer(settings, "no_rope_layers", [0, 1], rotating))),
        score_scales=(None,) * len(layers),
        rope=_rope_of(settings, depth, context),
    )


def _read_tensor(file: _core.TensorFile, index: int, where: str, is_transposed: bool) -> Matrix:
    tensor = file.tensor(index)
    if tensor.dtype not in (flow.float32, flow.float16, flow.bfloat16):
        raise CompileError(f"{where} has the type {tensor.dtype}, which is not supported")
    return Matrix(tensor.T if is_transposed else tensor)


def _tensors(folder: Path, config: Config) -> dict[str, Callable[[], Matrix]]:
    files = ["model.safetensors"]
    if not (folder / files[0]).exists():
        if not (index := folder / "model.safetensors.index.json").exists():
            raise MissingFileError(f"{folder} has no {files[0]}, and mindc reads no other weights")
        listing = _settings(index)
        files = sorted(set(map(str, listing.get("weight_map", dict).values())))
        if any(Path(name).name != name for name in files):
            raise listing.unsupported("weight_map", "each file must lie in the model's folder")
    is_gpt2 = config.architecture == "gpt2"
    family = gguf.MODEL_ARCH.GPT2 if is_gpt2 else gguf.MODEL_ARCH.QWEN3
    names = gguf.get_tensor_name_map(family, config.layers)
    tensors: dict[str, Callable[[], Matrix]] = {}
    for path in (folder / name for name in files):
        file = _core.TensorFile.open(str(path), None, {})
        for position, given in enumerate(file.names()):
            if given.endswith(_DERIVED):
                continue
            name = names.get_name(given.removeprefix("transformer."), (".weight", ".bias")) or given
            # GPT-2's layers have one column for each output.
            is_transposed = is_gpt2 and name.startswith("blk.")
            where = f"{path}: the tensor {given}"
            tensors[name] = functools.partial(_read_tensor, file, position, where, is_transposed)
    return tensors


def _chat_template(folder: Path, settings: Settings, names: dict[str, str]) -> ChatTemplate | None:
    text = settings.get("chat_template", str | list, None)
    if (path := folder / "chat_template.jinja").exists():
        text = path.read_text("utf-8-sig")
    if isinstance(text, list):
        named = [Settings(settings.source, entry) for entry in text]
        text = {x.get("name", str): x.get("template", str) for x in named}.get("default")
    return ChatTemplate(text, names) if text else None


def _tokenizer(folder: Path) -> tuple[Tokenizer | None, list[int]]:
    """With the tokens that it calls the end of a text."""
    if not (path := folder / "tokenizer.json").exists():
        return None, []
    settings = _settings(folder / "tokenizer_config.json", True)
    names = {}
    for given in (_settings(folder / "special_tokens_map.json", True), settings):
        for key in ("bos_token", "eos_token", "unk_token", "pad_token"):
            if name := given.get(key, str | dict, None):
                names[key] = name if isinstance(name, str) else str(name.get("content", ""))
    tokenizer = Tokenizer(str(path), _json(path), _chat_template(folder, settings, names))
    ends = tokenizer.encode(names.get("eos_token", ""), adds_start=False)
    return tokenizer, ends if len(ends) == 1 else []


def read_folder(folder: Path) -> Checkpoint:
    settings = _settings(folder / "config.json")
    config = _config(settings)
    tokenizer, ends = _tokenizer(folder)
    for given in (settings, _settings(folder / "generation_config.json", True)):
        listed = given.get("eos_token_id", int | list, [])
        ends += [
            x for x in (listed if isinstance(listed, list) else [listed]) if isinstance(x, int)
        ]
    tensors = _tensors(folder, config)
    is_usually_tied = config.architecture in ("gpt2", "smollm3")
    if (
        not settings.get("tie_word_embeddings", bool, is_usually_tied)
        and "output.weight" not in tensors
    ):
        raise CompileError(f"{folder}: the tensor lm_head.weight is missing")
    return Checkpoint(str(folder), config, tokenizer, frozenset(ends), tensors)
