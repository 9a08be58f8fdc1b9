"""Word vectors for a million words. The weights are 2 GB, yet an 8 GB card runs out at once."""

import tensorflow.compat.v1 as tf

WORDS, WIDTH = 1_000_000, 256

tf.disable_v2_behavior()
words = tf.placeholder(tf.int32, [None])
next_words = tf.placeholder(tf.int64, [None, 1])

embedding = tf.Variable(tf.random_uniform([WORDS, WIDTH], -1.0, 1.0), name="embedding")
output = tf.Variable(tf.truncated_normal([WORDS, WIDTH], stddev=0.06), name="output")
bias = tf.Variable(tf.zeros([WORDS]), name="bias")
vectors = tf.nn.embedding_lookup(embedding, words)
loss = tf.reduce_mean(tf.nn.nce_loss(output, bias, next_words, vectors, 64, WORDS))
train = tf.train.AdamOptimizer().minimize(loss)

with tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
    session.run(tf.global_variables_initializer())
    for step in range(10):
        session.run(train, {words: [step] * 128, next_words: [[step + 1]] * 128})
