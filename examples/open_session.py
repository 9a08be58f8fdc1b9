"""Only opens a session. Its virtual size is tens of gigabytes, and h_vmem kills it."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
with tf.Session() as session, tf.device("/gpu:0"):
    print("the sum is", session.run(tf.constant(1.0) + 1.0).shape)
