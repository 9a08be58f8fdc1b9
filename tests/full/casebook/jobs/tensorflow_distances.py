import tensorflow as tf

points = tf.ones((4096, 64))
nearest = tf.reduce_min(tf.reduce_sum((points[:, None] - points[None]) ** 2, -1), 1)
