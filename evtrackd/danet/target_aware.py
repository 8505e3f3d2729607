"""The target-aware network: where in the search crop does it look like the template?"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtrackd.danet.backbone import build_neck, conv_block
from evtrackd.danet.config import KERNEL_CELLS, ModelConfig
from evtrackd.danet.transformer import DecoderLayer, Encoder


class TargetAwareNetwork(nn.Module):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.template_neck = build_neck(config, inputs)
        self.search_neck = build_neck(config, inputs, size=3 if config.neck_layers > 1 else 1)
        self.bottleneck = conv_block(config.width, config.width, padding=0, size=1)
        self.encoder = Encoder(config, config.target_encoders, config.target_attention)
        self.query = nn.Parameter(torch.randn(1, 1, config.width))
        self.norm = nn.LayerNorm(config.width)
        self.decoders = nn.ModuleList(DecoderLayer(config) for _ in range(config.target_decoders))

    def kernel(self, template_features: Tensor) -> Tensor:
        return central_kernel(self.template_neck(template_features))

    def forward(self, search_features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        """The refined response (batch x width x cells x cells) and the target's embedding (batch x width)."""
        response, tokens = self.encoder(self.bottleneck(correlate(self.search_neck(search_features), kernel)))
        tokens = self.norm(tokens)
        embedding = self.query + kernel.mean((2, 3))[:, None]
        for decoder in self.decoders:
            embedding = decoder(embedding, tokens)
        return response, embedding[:, 0]


def central_kernel(features: Tensor) -> Tensor:
    first = (features.shape[-1] - KERNEL_CELLS) // 2
    kernel = features[:, :, first : first + KERNEL_CELLS, first : first + KERNEL_CELLS]
    return kernel - 0.3  # after the ReLU nothing is negative, and a match needs "not this" as well


def correlate(features: Tensor, kernel: Tensor) -> Tensor:
    """Depth-wise cross-correlation, each sample with its own kernel."""
    batch, channels, height, width = map(int, features.shape)
    stacked = features.reshape(1, batch * channels, height, width)
    weights = kernel.reshape(batch * channels, 1, KERNEL_CELLS, KERNEL_CELLS)
    response = functional.conv2d(stacked, weights, padding=KERNEL_CELLS // 2, groups=batch * channels)
    return response.reshape(batch, channels, height, width) / KERNEL_CELLS
