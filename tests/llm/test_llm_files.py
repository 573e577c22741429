"""GGUF files and Hugging Face's folders, whole and damaged."""

import json
import subprocess
import sys

import gguf
import mindc
import numpy as np
import pytest
import tiny_models as tiny
from conftest import FULL, execute
from conftest import mindc as command
from mindc import llm

Type = gguf.GGMLQuantizationType
TOKENS = np.random.default_rng(0).integers(0, 256, 40)
# Where each K type keeps its 16-bit scales, and a size for them that keeps the weights moderate.
K_SCALES = {Type.Q4_K: (0, 4, 2e-4), Type.Q5_K: (0, 4, 1e-4), Type.Q6_K: (208, 210, 4e-5)}


def encoded(x, kind, rng):
    """The library cannot quantise to a K type, but any bytes are a block of one."""
    if kind not in K_SCALES:
        return gguf.quantize(x, kind)
    first, end, size = K_SCALES[kind]
    blocks = rng.integers(0, 256, (x.size // 256, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    halves = rng.uniform(0.8, 1.2, (len(blocks), 2)) * size * [1, 8 if kind == Type.Q4_K else 16]
    blocks[:, first:end] = np.float16(halves).view(np.uint8)[:, : end - first]
    return blocks.reshape(len(x), -1)


@pytest.mark.parametrize(
    "names",
    ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "Q4_K Q6_K Q4_K F16"],
)
def test_each_tensor_type_gives_the_logits_of_its_values(names, tmp_path):
    config = tiny.LLAMA | {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
    weights, rng = tiny.llama_weights(config), np.random.default_rng(1)
    values = dict(weights)

    def encode(name, x):
        kind = Type[rng.choice(names.split())]
        data = encoded(x, kind, rng)
        values[name] = gguf.dequantize(data, kind)
        return data, kind

    logits = llm.load(tiny.write_gguf(tmp_path / "m.gguf", weights, config, encode)).logits(TOKENS)
    expected = tiny.reference_logits(values, TOKENS, config)
    assert np.linalg.norm(logits - expected) < (0.025 if "Q" in names else 1e-5) * np.linalg.norm(
        expected
    )


def test_a_folder_a_file_and_their_parts_give_the_same_bits(tmp_path):
    chat = [{"role": "user", "content": "the café's 123"}]
    folder = tiny.write_folder(tmp_path / "whole")
    expected = llm.load(folder).generate(chat, max_tokens=8, hash=True)
    tiny.write_gguf(tmp_path / "m.gguf", split_max_tensors=8)
    weights = list(tiny.llama_weights().items())
    (folder / "model.safetensors").unlink()
    for part in (0, 1):
        tiny.save_file(dict(weights[part::2]), folder / f"model-{part}.safetensors")
    places = {name: f"model-{i % 2}.safetensors" for i, (name, _) in enumerate(weights)}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    config = folder / "config.json"
    config.write_text(json.dumps(tiny.LLAMA, indent=1), "utf-8-sig", newline="\r\n")
    for path in folder, tiny.write_gguf(tmp_path / "one.gguf"), tmp_path / "m-00001-of-00003.gguf":
        assert llm.load(path).generate(chat, max_tokens=8, hash=True) == expected
    with pytest.raises(mindc.CompileError, match="one of 3 parts"):
        llm.load(tmp_path / "m-00002-of-00003.gguf")


def test_a_sentencepiece_vocabulary_merges_by_score_and_falls_back_to_bytes(tmp_path):
    pieces = {"▁": -9, "a": -9, "b": -9, "ab": -2, "▁a": -1}

    def vocabulary(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(
            ["<unk>", "<s>", "</s>", *(f"<0x{i:02X}>" for i in range(256)), *pieces]
        )
        writer.add_token_scores([0.0] * 259 + [float(score) for score in pieces.values()])
        writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * 5)
        writer.add_bos_token_id(1)

    model = llm.load(tiny.write_gguf(tmp_path / "m.gguf", vocabulary=vocabulary))
    assert model.encode("ab bab é") == [1, 263, 261, 259, 261, 262, 259, 3 + 0xC3, 3 + 0xA9]
    assert model.score("ab bab é").text == model.decode(model.encode("ab bab é")) == "ab bab é"


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"model_type": "mamba"}, "model_type is 'mamba'"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, "rope_type is 'dynamic'"),
        ({"rope_scaling": {"type": "longrope"}}, "type is 'longrope'"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"hidden_act": "swiglu"}, "hidden_act is 'swiglu'"),
        ({"hidden_size": 32}, r"token_embd.weight is \[264, 64\], but .* \[264, 32\]"),
        ({"num_hidden_layers": 3}, "blk.2.attn_norm.weight is missing"),
        ({"num_hidden_layers": 1}, "does not know what the tensor model.layers.1"),
        ({"num_hidden_layers": 10**9}, "from 1 to 1024"),
        ({"vocab_size": "many"}, "vocab_size is 'many'"),
    ],
)
def test_a_configuration_that_we_do_not_know_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(mindc.CompileError, match=message):
        llm.load(tiny.write_folder(tmp_path, **changes))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"metadata": {"general.architecture": "gemma"}}, "architecture is 'gemma'"),
        ({"metadata": {"llama.rope.scaling.type": "longrope"}}, "scaling.type is 'longrope'"),
        ({"metadata": {"tokenizer.ggml.pre": "chameleon"}}, "pre is 'chameleon'"),
        ({"metadata": {"llama.expert_count": 8}}, "expert_count is 8"),
        (
            {"encode": lambda _, x: (gguf.quantize(x, Type.Q4_1), Type.Q4_1)},
            "token_embd.weight .* Q4_1",
        ),
    ],
)
def test_a_file_that_we_do_not_know_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(mindc.CompileError, match=message):
        llm.load(tiny.write_gguf(tmp_path / "m.gguf", **changes))


def test_a_damaged_file_is_an_error_and_never_a_crash(tmp_path):
    config = tiny.LLAMA | {"num_hidden_layers": 1}
    whole = tiny.write_gguf(tmp_path / "m.gguf", config=config).read_bytes()
    header, rng = gguf.GGUFReader(tmp_path / "m.gguf").data_offset, np.random.default_rng(0)
    path, refused, count = tmp_path / "damaged.gguf", 0, 3000 if FULL else 100
    for length in (0, 3, 20, header // 2, header, len(whole) - 40):
        path.write_bytes(whole[:length])
        with pytest.raises(mindc.CompileError, match=r"damaged\.gguf (is not|is damaged|ends)"):
            llm.load(path)
    for _ in range(count):
        data = bytearray(whole)
        # The settings and the list of tensors lie before and after the vocabulary.
        at = rng.choice([rng.integers(500), header - rng.integers(900), rng.integers(header)])
        run = [rng.bytes(1), b"\0", b"\xff" * 4, bytes([data[at] ^ 1])][rng.integers(4)]
        data[at : at + len(run)] = run
        path.write_bytes(data)
        try:
            llm.load(path).generate([{"role": "user", "content": "the é"}], max_tokens=1)
        except (mindc.Error, FloatingPointError) as error:
            assert "E4999" not in str(error)
            refused += 1
    assert count // 2 < refused < count


def test_the_command_reports_mistakes_in_one_line(tmp_path):
    path, run = tiny.write_gguf(tmp_path / "m.gguf"), [sys.executable, "-m", "mindc", "generate"]
    for words, message in [
        (["nothing.gguf", "--prompt=a"], "nothing.gguf: there is no such file"),
        ([tmp_path, "--prompt=a"], "has no config.json"),
        ([path, "--prompt=a", "--top-p=2"], "top_p is 2.0"),
    ]:
        error = execute(*run, *words, status=1).stderr
        assert message in error and error.count("\n") == 1
    (tmp_path / "prompt.txt").write_bytes("\ufeffthe é\r\nb".encode())
    output = execute(
        *run, path, "--prompt-file", tmp_path / "prompt.txt", "--raw", "--logprobs=1"
    ).stdout
    assert json.loads(output)["text"] == llm.load(path).generate("the é\nb").text
    assert "pip install 'mindc[llm]'" in command("generate", path, status=2).stderr
    hidden = "import sys; sys.modules['gguf'] = None; import mindc.__main__ as m; m.main()"
    failure = execute(sys.executable, "-c", hidden, "serve", status=1, stdin=subprocess.DEVNULL)
    assert failure.stderr == "mindc: language models need gguf; run: pip install 'mindc[llm]'\n"
