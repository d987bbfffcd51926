"""Put any torch module on the feature transformer, and train it with any loss.

No engine's file can hold such a head, so the run leaves float weights in net.safetensors.

python examples/4_custom_head.py [DATA ...]
"""

import sys

import torch
from torch import Tensor, nn

import nnue

WIDTH, BUCKETS = 32, 4
architecture = nnue.build_architecture([nnue.feature_set("Chess768")], WIDTH, output_buckets=BUCKETS, name="gated")


class GatedHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * WIDTH, 32), nn.GLU(), nn.Linear(16, BUCKETS))

    def forward(self, activations: Tensor, buckets: Tensor) -> Tensor:
        return self.layers(activations).gather(1, buckets[:, None])[:, 0]


def cross_entropy(output: Tensor, score: Tensor, result: Tensor) -> Tensor:
    target = 0.8 * torch.sigmoid(score / architecture.score_scale) + 0.2 * result
    return nn.functional.binary_cross_entropy_with_logits(output, target)


nnue.train(*sys.argv[1:], arch=architecture, head=GatedHead(), loss=cross_entropy, steps=100, batch_size=1024, lr=0.01)
