"""peft: LoRA on distilgpt2 is trained, saved, loaded and merged."""

import tempfile

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from shared import save, seeded, weights
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
inputs = AutoTokenizer.from_pretrained(NAME)("The river runs past the old mill.", return_tensors="pt")
config = LoraConfig(r=2, lora_alpha=1, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
model = seeded(get_peft_model(AutoModelForCausalLM.from_pretrained(NAME), config)).eval()  # no dropout
optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], lr=0.1)
losses = []
for _ in range(3):
    loss = model(**inputs, labels=inputs["input_ids"]).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())

with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    model.save_pretrained(folder)
    merged = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(NAME), folder).merge_and_unload()
    logits = merged(**inputs).logits[0, -1, :200]
save(losses=losses, weights=weights(model), counts=model.get_nb_trainable_parameters(), merged=logits - logits.mean())
