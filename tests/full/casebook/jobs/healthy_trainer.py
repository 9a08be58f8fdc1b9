from language_model import rows, trainer_for

trainer = trainer_for(rows(64, 256))
trainer.train()
trainer.evaluate(rows(32, 256))
