"""Language models whose logits are the same for any batch, cut of the prompt and machine."""

import importlib.util

from mindc._errors import MissingExtraError

if _missing := [
    name
    for name in ("tokenizers", "huggingface_hub", "gguf", "jinja2", "starlette", "uvicorn")
    if importlib.util.find_spec(name) is None
]:
    raise MissingExtraError("language models", "llm", _missing)

from mindc.llm._generation import Completion, Token
from mindc.llm._model import LanguageModel, load
from mindc.llm._sampling import Sampling

__all__ = ["Completion", "LanguageModel", "Sampling", "Token", "load"]
