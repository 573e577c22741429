"""Describes a GGUF file's vocabulary as a tokenizer.json does."""

from typing import Any

from gguf import TokenType

from mindc.llm._chat import ChatTemplate
from mindc.llm._config import Settings
from mindc.llm._tokenizer import SENTENCEPIECE_SPACE, Tokenizer

# The file only names the rule that cuts a text into words. These are the models' own patterns.
_GAPS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_LETTERS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
_LLAMA3 = _LETTERS + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _GAPS
_QWEN2 = _LETTERS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _GAPS
_TEKKEN = _CASED + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + _GAPS
# None is GPT-2's, which the library has built in.
_WORDS = {
    **dict.fromkeys(["gpt-2", "smollm"]),
    **dict.fromkeys(["llama-bpe", "llama3", "llama-v3", "smaug-bpe"], _LLAMA3),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], _QWEN2),
    "tekken": _TEKKEN,
}
# Many files name only one of the tokens that end a turn.
_ENDS = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|endoftext|>", "<|end_of_text|>")


def _listed(settings: Settings, key: str, kind: type, count: int | None = None) -> list[Any]:
    items: list[Any] = settings.get(key, list)
    if (items and type(items[0]) is not kind) or count not in (None, len(items)):
        raise settings.unsupported(key, "it must have one entry of the usual type for each token")
    return items


def _byte_level(settings: Settings) -> dict[str, Any]:
    name = settings.choice("pre", _WORDS)
    words = _WORDS[name]
    to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    steps: list[Any] = [to_bytes | {"use_regex": words is None}]
    if name == "smollm":
        steps.insert(0, {"type": "Digits", "individual_digits": True})
    if words is not None:
        split = {"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated"}
        steps.insert(0, split | {"invert": False})
    return {
        "normalizer": {"type": "NFC"} if words is _QWEN2 else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": steps[-1],
        "model": {
            "merges": _listed(settings, "merges", str),
            "ignore_merges": words in (_LLAMA3, _TEKKEN),
        },
    }


def _sentencepiece(settings: Settings, tokens: list[str], kinds: list[int]) -> dict[str, Any]:
    """It joins the two neighbours that make the piece with the best score."""
    scores = _listed(settings, "scores", float, len(tokens))
    entries = zip(tokens, scores, kinds, strict=True)
    pieces = {token: score for token, score, kind in entries if kind == TokenType.NORMAL}
    longest = 256  # SentencePiece's own are far shorter, and the search below is quadratic.
    merges = [
        [piece[:cut], piece[cut:]]
        for piece in sorted(pieces, key=lambda piece: -pieces[piece])
        for cut in range(1, min(len(piece), longest))
        if piece[:cut] in pieces and piece[cut:] in pieces
    ]
    space = SENTENCEPIECE_SPACE
    encoding: list[Any] = [{"type": "Replace", "pattern": {"String": " "}, "content": space}]
    decoding: list[Any] = [{"type": "ByteFallback"}]
    if settings.get("add_space_prefix", bool, True):
        encoding.insert(0, {"type": "Prepend", "prepend": space})
        decoding.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": encoding},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoding},
        "model": {"merges": merges, "byte_fallback": True},
    }


def _starting_with(name: str, token: int) -> dict[str, Any]:
    start = {"SpecialToken": {"id": name, "type_id": 0}}
    first, second = ({"Sequence": {"id": part, "type_id": 0}} for part in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [start, first],
        "pair": [start, first, second],
        "special_tokens": {name: {"id": name, "ids": [token], "tokens": [name]}},
    }


def read_vocabulary(file: Settings) -> tuple[Tokenizer | None, frozenset[int]]:
    """With the tokens that end a text."""
    settings = file.under("tokenizer.ggml.")
    model = settings.choice("model", ["gpt2", "llama", "none", "no_vocab"], "none")
    if model not in ("gpt2", "llama"):
        return None, frozenset()
    tokens = _listed(settings, "tokens", str)
    kinds = _listed(settings, "token_type", int, len(tokens))
    named = {}
    for role in ("bos", "eos", "eot", "eom"):
        if (token := settings.get(f"{role}_token_id", int, None)) is not None:
            if not 0 <= token < len(tokens):
                raise settings.unsupported(f"{role}_token_id", f"there are {len(tokens)} tokens")
            named[role] = token

    description = (
        _byte_level(settings) if model == "gpt2" else _sentencepiece(settings, tokens, kinds)
    )
    description["model"] |= {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": i, "content": tokens[i], "special": kind != TokenType.USER_DEFINED, **flags}
        for i, kind in enumerate(kinds)
        if kind in (TokenType.CONTROL, TokenType.UNKNOWN, TokenType.USER_DEFINED) and tokens[i]
    ]
    description |= {"version": "1.0", "added_tokens": added, "post_processor": None}
    usually_starts = model == "llama" or description["model"]["ignore_merges"]
    if settings.get("add_bos_token", bool, usually_starts) and "bos" in named:
        description["post_processor"] = _starting_with(tokens[named["bos"]], named["bos"])

    template = file.get("tokenizer.chat_template", str, None)
    names = {f"{role}_token": tokens[token] for role, token in named.items()}
    ends = {token for role, token in named.items() if role != "bos"}
    ends |= {i for i, kind in enumerate(kinds) if kind == TokenType.CONTROL and tokens[i] in _ENDS}
    chat = ChatTemplate(template, names) if template else None
    return Tokenizer(file.source, description, chat), frozenset(ends)
