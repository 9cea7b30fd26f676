"""A Lightning module with validation, early stopping and checkpoints."""

import lightning
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics import Accuracy


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(3, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 32 * 32, 10),
        )
        self.accuracy = Accuracy(task="multiclass", num_classes=10)

    def training_step(self, batch, _):
        images, labels = batch
        loss = F.cross_entropy(self.net(images), labels)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, _):
        images, labels = batch
        logits = self.net(images)
        self.accuracy(logits, labels)
        self.log_dict({"val_loss": F.cross_entropy(logits, labels), "accuracy": self.accuracy})

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


data = TensorDataset(torch.randn(256, 3, 32, 32), torch.randint(10, (256,)))
trainer = lightning.Trainer(
    max_epochs=3,
    precision="16-mixed",
    callbacks=[EarlyStopping("val_loss", patience=1), ModelCheckpoint(monitor="val_loss")],
)
trainer.fit(Classifier(), DataLoader(data, 64, shuffle=True), DataLoader(data, 128))
print("epochs", trainer.current_epoch)
