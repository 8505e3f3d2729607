"""Row H of Table IV: TransT's fusion (Chen et al., 2021) in the place of both of DANet's networks."""

import torch
from torch import Tensor, nn

from evtrackd.danet.backbone import build_neck
from evtrackd.danet.config import KERNEL_CELLS, ModelConfig
from evtrackd.danet.target_aware import central_kernel
from evtrackd.danet.transformer import Attention, FeedForward

LAYERS = 2  # which gives the paper's count of parameters


class CrossFeatures(nn.Module):
    """CFA: one side's tokens ask the other's."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm, self.attention, self.feed_forward = (
            nn.LayerNorm(config.width),
            Attention(config),
            FeedForward(config),
        )

    def forward(self, tokens: Tensor, others: Tensor) -> Tensor:
        return self.feed_forward(self.attention(tokens, self.norm(others)))


class CrossAttentionNetwork(nn.Module):
    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.template_neck, self.search_neck = build_neck(config, inputs), build_neck(config, inputs)
        self.template_places = nn.Parameter(0.2 * torch.randn(KERNEL_CELLS**2, config.width))
        self.search_places = nn.Parameter(0.2 * torch.randn(config.cells**2, config.width))
        self.own = nn.ModuleList(Attention(config) for _ in range(2 * LAYERS))  # ECA
        self.across = nn.ModuleList(CrossFeatures(config) for _ in range(2 * LAYERS + 1))

    def kernel(self, template_features: Tensor) -> Tensor:
        return central_kernel(self.template_neck(template_features))

    def forward(self, search_features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor]:
        """As the target-aware network: the response and the target's embedding."""
        features = self.search_neck(search_features)
        search = features.flatten(2).transpose(1, 2) + self.search_places
        template = kernel.flatten(2).transpose(1, 2) + self.template_places
        for at in range(0, 2 * LAYERS, 2):
            search, template = self.own[at](search), self.own[at + 1](template)
            search, template = self.across[at](search, template), self.across[at + 1](template, search)
        return self.across[-1](search, template).transpose(1, 2).reshape(features.shape), template.mean(1)
