"""Describe a net of your own from built-in parts: mirrored king-bucket inputs, a hidden layer and output buckets.

python examples/2_architecture.py [DATA ...]
"""

import sys

import nnue

architecture = nnue.build_architecture(
    [nnue.feature_set("HalfKAv2_hm^")],
    width=32,
    activation="pairwise",
    layers=[nnue.Hidden(8, "dual")],
    output_buckets=4,
    name="pairwise",
)

nnue.train(*sys.argv[1:], arch=architecture, steps=100, batch_size=1024, lr=0.003, schedule="cosine")
