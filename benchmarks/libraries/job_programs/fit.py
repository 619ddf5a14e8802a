"""Lightning: `Trainer.fit` with validation, a metric, a schedule and a checkpoint."""

import tempfile

import lightning
import torch
import torchmetrics
from shared import data, save, seeded, weights
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

losses = []


class Classifier(lightning.LightningModule):
    def __init__(self, width=8):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(4, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 3))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def forward(self, x):
        return self.layers(x)

    def training_step(self, batch, index):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True)
        losses.append(loss.item())
        return loss

    def validation_step(self, batch, index):
        logits = self(batch[0])
        self.accuracy(logits, batch[1])
        self.log_dict({"accuracy": self.accuracy, "held_out": nn.functional.cross_entropy(logits, batch[1])})

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]


def loader(name):
    x = data(name, 24, 4)
    return DataLoader(TensorDataset(x, x[:, :3].argmax(1)), batch_size=8)


model = seeded(Classifier(6))
with tempfile.TemporaryDirectory() as folder:
    trainer = lightning.Trainer(max_epochs=3, gradient_clip_val=1.0, default_root_dir=folder)
    trainer.fit(model, loader("train"), loader("held out"))
    loaded = Classifier.load_from_checkpoint(trainer.checkpoint_callback.best_model_path).eval()
logged = [value.item() for _, value in sorted(trainer.callback_metrics.items())]
save(losses=losses, logged=logged, weights=weights(model), loaded=loaded(data("new", 2, 4)))
