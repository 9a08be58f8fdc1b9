import numpy as np
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(1024,))])
model.compile(tf.keras.optimizers.SGD(jit_compile=False), "mse")
data = np.zeros((230_400, 1024), "float32")
model.fit(data, data[:, 0], batch_size=1, steps_per_epoch=2, verbose=0)
