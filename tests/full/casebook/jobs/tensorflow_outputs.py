import tensorflow as tf

weights = tf.Variable(tf.ones((64, 4096)))
outputs = []
for _ in range(40):
    scores = tf.matmul(tf.ones((4096, 64)), weights)
    outputs.append(scores)
