"""Predicts 38,688 rows in batches of 256. It fails at the very end, and blames fragmentation."""

import numpy as np
import tensorflow as tf

ROWS, CLASSES, TOKENS = 38_688, 18_120, 21_126

model = tf.keras.Sequential([tf.keras.layers.Embedding(TOKENS, CLASSES, "zeros")])
tokens = np.arange(ROWS, dtype=np.int32) % TOKENS
scores = model.predict(tokens, batch_size=256, verbose=0)
print(scores.shape)
