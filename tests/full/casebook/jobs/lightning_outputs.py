import lightning
import torch


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(16, 4096), torch.nn.Linear(4096, 4096))
        self.outputs = []

    def training_step(self, batch):
        image = self.net(batch)
        self.outputs.append(image)
        return image.mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(accelerator="gpu", devices=1, max_epochs=1, **quiet)
trainer.fit(Autoencoder(), torch.utils.data.DataLoader(torch.zeros(100, 2048, 16), batch_size=None))
