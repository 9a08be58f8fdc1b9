from language_model import rows, trainer_for

trainer = trainer_for(rows(64, 2048), per_device_train_batch_size=8, bf16=True)
trainer.train()
