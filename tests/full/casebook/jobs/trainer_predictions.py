from language_model import rows, trainer_for

trainer = trainer_for(rows(64, 128), compute_metrics=lambda predictions: {})
trainer.train()
trainer.evaluate(rows(160, 128))
