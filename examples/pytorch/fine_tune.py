"""Fine-tunes a Hugging Face classifier with mindc, exports it to ONNX, and checks that file."""

import argparse
import itertools
from typing import Any

import mindc
import numpy as np
import onnxruntime
import torch
from mindc import flow, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Requests to a home assistant, made up for this example. The last two of each are held out.
TOPICS = {
    "weather": "rain|snow|the forecast|the wind|the temperature outside|fog|a storm|sunshine",
    "music": "jazz|this song|my playlist|the new album|guitar solos|a singer|an opera|the drummer",
    "cooking": "pasta|a soup recipe|baking bread|fried rice|dinner|the sauce|pancakes|a salad",
}
FORMS = ["tell me about {}", "what do you know of {}?", "{}, please", "I was wondering about {}"]


def examples(tokenizer: Any, subjects: slice) -> tuple[Any, Any, Any]:
    """The tokens, their mask, and the labels."""
    rows = [
        (form.format(subject), label)
        for label, listed in enumerate(TOPICS.values())
        for subject, form in itertools.product(listed.split("|")[subjects], FORMS)
    ]
    encoded = tokenizer([text for text, _ in rows], padding=True, return_tensors="np")
    return encoded["input_ids"], encoded["attention_mask"], np.array([label for _, label in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", default="topics.onnx")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    train, test = examples(tokenizer, slice(-2)), examples(tokenizer, slice(-2, None))
    original = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(TOPICS))
    model: Any = mindc.from_torch(original, tuple(torch.from_numpy(x[:2]) for x in train[:2]))
    # PyTorch's random numbers for the new layer depend on the CPU, and mindc's do not.
    model.classifier.weight = flow.randn(model.classifier.weight.shape, seed=0) * 0.02

    def loss(outputs: Any, labels: Any) -> Any:
        return nn.cross_entropy(outputs.logits, labels)

    loader = nn.DataLoader(*train, batch_size=12, shuffle=True)
    nn.fit(model, loss, nn.AdamW(model, 2e-4), loader, options.epochs, shards=2)
    if nn.rank() != 0:
        return
    tokens, mask, labels = test
    ours = np.asarray(model.eval()(tokens, mask).logits).argmax(1)
    shapes = dict.fromkeys(["input_ids", "attention_mask"], ("batch", "length"))
    model.export(tokens[:2], mask[:2], shapes=shapes).save(options.output)
    session = onnxruntime.InferenceSession(options.output)
    theirs = session.run(["logits"], {"input_ids": tokens, "attention_mask": mask})[0].argmax(1)
    print(f"right on new subjects: {np.sum(ours == labels)} of {len(labels)}")
    print(f"the same in ONNX Runtime: {np.sum(ours == theirs)} of {len(labels)}")
    print(f"digest: {model.digest()}")


if __name__ == "__main__":
    main()
