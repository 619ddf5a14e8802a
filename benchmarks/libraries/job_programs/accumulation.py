"""accelerate: gradients are gathered over two batches, clipped, and applied on a schedule."""

import tempfile

import torch
from accelerate import Accelerator
from shared import data, save, seeded, weights
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(gradient_accumulation_steps=2)
model = seeded(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
loader = DataLoader(TensorDataset(data("x", 20, 4), data("y", 20, 1)), batch_size=4)
model, optimizer, loader, schedule = accelerator.prepare(model, optimizer, loader, schedule)


def epoch():
    losses = []
    for x, y in loader:
        with accelerator.accumulate(model):
            loss = nn.functional.mse_loss(model(x), y)
            accelerator.backward(loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        losses.append(accelerator.gather(loss).item())
    return losses


first = epoch()
with tempfile.TemporaryDirectory() as folder:
    accelerator.save_state(folder)
    second = epoch()
    accelerator.load_state(folder)
save(losses=first + second, resumed=epoch(), weights=weights(model), rate=schedule.get_last_lr())
