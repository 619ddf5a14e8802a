"""The PyTorch program of `pretrained`, which is converted for the other side: `OUT [JOB...]`.

Each job's results are written to OUT/JOB.json.
"""

import json
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

OUT = Path(sys.argv[1])
GPT2 = "distilbert/distilgpt2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = ["A dull, lifeless film.", "I loved every minute of it, and so did my friends!"]


def generated(name: str, kind: Any, prompt: str) -> dict[str, Any]:
    tokenizer, model = AutoTokenizer.from_pretrained(name), kind.from_pretrained(name, dtype=torch.float32)
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=12, do_sample=False)
    decoder = {"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        logits = model(**inputs, **decoder).logits
    return {"text": tokenizer.decode(tokens[0]), "logits": logits[0, -1].tolist()}


def distilgpt2() -> dict[str, Any]:
    return generated(GPT2, AutoModelForCausalLM, "The capital of France is")


def smollm2() -> dict[str, Any]:
    return generated("HuggingFaceTB/SmolLM2-135M-Instruct", AutoModelForCausalLM, "The capital of France is")


def t5() -> dict[str, Any]:
    prompt = "translate English to German: The house is small."
    return generated("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM, prompt)


def sst2() -> dict[str, Any]:
    inputs = AutoTokenizer.from_pretrained(SST2)(REVIEWS, padding=True, return_tensors="pt")
    logits = AutoModelForSequenceClassification.from_pretrained(SST2)(**inputs).logits
    return {"labels": logits.argmax(-1).tolist(), "logits": logits.flatten().tolist()}


def vit() -> dict[str, Any]:
    name = "google/vit-base-patch16-224"
    image = Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).convert("RGB")
    inputs = transformers.ViTImageProcessor.from_pretrained(name)(image, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.AutoModelForImageClassification.from_pretrained(name)(**inputs).logits
    return {"labels": logits[0].topk(3).indices.tolist(), "logits": logits[0].tolist()}


def whisper() -> dict[str, Any]:
    name, seconds = "openai/whisper-tiny", np.arange(32000) / 16000
    processor = transformers.WhisperProcessor.from_pretrained(name)
    sound = np.sin(2000 * seconds * (1 + seconds)) * np.sin(9 * seconds) + np.random.default_rng(0).random(32000) / 50
    inputs = processor(sound.astype(np.float32), sampling_rate=16000, return_tensors="pt")
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    tokens = model.generate(**inputs, max_new_tokens=8)
    with torch.no_grad():
        logits = model(**inputs, decoder_input_ids=torch.tensor([[50258, 50259, 50359]])).logits
    return {"text": processor.batch_decode(tokens), "logits": logits[0, -1].tolist()}


def pipeline() -> dict[str, Any]:
    verdicts = transformers.pipeline("sentiment-analysis", model=SST2)(REVIEWS)
    story = transformers.pipeline("text-generation", model=GPT2)("Once upon a time", max_new_tokens=8, do_sample=False)
    return {"text": story, "labels": [one["label"] for one in verdicts], "logits": [one["score"] for one in verdicts]}


def trainer() -> dict[str, Any]:
    """Without dropout, whose draws differ. The trained model is left in OUT/trained."""
    tokenizer = AutoTokenizer.from_pretrained(SST2)
    model = AutoModelForSequenceClassification.from_pretrained(
        SST2, dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    texts = [f"{review} {ending}" for review in REVIEWS for ending in ("", "Really.", "Or so they say.")]
    examples = [{**tokenizer(text), "label": number % 2} for number, text in enumerate(texts)]
    settings = transformers.TrainingArguments(
        str(OUT / "steps"),
        max_steps=3,
        per_device_train_batch_size=2,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
    )
    run = transformers.Trainer(model, settings, train_dataset=examples, processing_class=tokenizer)
    run.train()
    model.eval().save_pretrained(OUT / "trained")
    losses = [entry["loss"] for entry in run.state.log_history if "loss" in entry]
    return {"losses": losses, "logits": run.predict(examples).predictions.ravel().tolist(), **_opinions(model)}


def _opinions(model: Any) -> dict[str, Any]:
    inputs = AutoTokenizer.from_pretrained(SST2)(REVIEWS, padding=True, return_tensors="pt")
    return {"opinions": model(**inputs).logits.flatten().tolist()}


def read_back() -> dict[str, Any]:
    """What `trainer` has saved in OUT, on whichever side."""
    return _opinions(AutoModelForSequenceClassification.from_pretrained(OUT / "trained"))


if __name__ == "__main__":
    OUT.mkdir(parents=True, exist_ok=True)
    for job in sys.argv[2:]:
        try:
            (OUT / f"{job}.json").write_text(json.dumps(globals()[job]()))
        except BaseException:
            traceback.print_exc()
