"""The encoder and decoder of equations 5 to 15, normalised before each branch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtrackd.danet.config import ModelConfig


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.depth = config.heads, config.width // config.heads
        self.norm = nn.LayerNorm(config.width)
        self.query, self.key, self.value, self.out = (nn.Linear(config.width, config.width) for _ in range(4))
        nn.init.zeros_(self.out.weight)  # a deep stack starts as the identity, and so learns from the first step

    def forward(self, tokens: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.norm(tokens)  # batch x tokens x width
        context = normed if context is None else context
        query, key, value = (
            x.unflatten(2, (self.heads, self.depth)).transpose(1, 2)
            for x in (self.query(normed), self.key(context), self.value(context))
        )
        # Written out: for so few tokens torch's fused attention trains several times slower on a CPU.
        weights = ((query * self.depth**-0.5) @ key.transpose(2, 3)).softmax(3)
        return tokens + self.out((weights @ value).transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.widen = nn.Linear(config.width, config.feed_forward)
        self.narrow = nn.Linear(config.feed_forward, config.width)
        self.dropout = nn.Dropout(config.dropout)
        nn.init.zeros_(self.narrow.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.dropout(self.narrow(self.widen(self.norm(tokens)).relu()))


class Encoder(nn.Module):
    """Lets every cell of a feature map look at every other."""

    def __init__(self, config: ModelConfig, layers: int, attends: bool) -> None:
        super().__init__()
        self.pooling, self.side = config.token_pooling, config.cells // config.token_pooling
        self.rows = nn.Parameter(0.2 * torch.randn(self.side, 1, config.width))
        self.columns = nn.Parameter(0.2 * torch.randn(1, self.side, config.width))
        kinds = (Attention, FeedForward) if attends else (FeedForward,)
        self.layers = nn.Sequential(*(kind(config) for _ in range(layers) for kind in kinds))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The refined map, and its tokens for a decoder."""
        pooled = functional.avg_pool2d(features, self.pooling) if self.pooling > 1 else features
        tokens = self.layers(pooled.flatten(2).transpose(1, 2) + (self.rows + self.columns).flatten(0, 1))
        refined = tokens.transpose(1, 2).unflatten(2, (self.side, self.side)).to(features.dtype)
        if self.pooling > 1:
            refined = features + functional.interpolate(refined, scale_factor=float(self.pooling))
        return refined, tokens


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = Attention(config) if config.target_attention else None
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, query: Tensor, tokens: Tensor) -> Tensor:
        # With a single query the softmax of equation 13 is always 1, and only the value's path is left.
        if own := self.self_attention:
            query = query + own.out(own.value(own.norm(query)))
        return self.feed_forward(self.cross_attention(query, tokens))
