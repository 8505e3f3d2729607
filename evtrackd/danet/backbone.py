"""The feature extractor that template and search share (stride 8), and the convolutions after it."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from evtrackd.danet.config import ModelConfig
from evtrackd.errors import EvtrackdError


def conv_block(inputs: int, outputs: int, stride: int = 1, padding: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """ResNet's basic block, under the names that ImageNet checkpoints use."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class TimmBackbone(nn.Module):
    """Any of timm's networks, cut at stride 8 and brought to our width by a 1x1 convolution, as in Table V."""

    def __init__(self, config: ModelConfig, inputs: int) -> None:
        super().__init__()
        self.name, self.inputs = config.backbone.removeprefix("timm/"), inputs
        self.body = self.create_body(pretrained=False)
        [channels] = self.body.feature_info.channels()
        self.narrow = nn.Conv2d(channels, config.width, 1) if channels != config.width else nn.Identity()

    def create_body(self, pretrained: bool) -> Any:
        try:
            import timm
        except (ImportError, RuntimeError) as error:  # the second is a torchvision that was built for another torch
            raise EvtrackdError(f"The backbone timm/{self.name} needs 'pip install timm' ({error}).") from None
        try:
            create: Callable[..., Any] = partial(timm.create_model, self.name, features_only=True, in_chans=self.inputs)
            with torch.device("meta"):
                strides = create().feature_info.reduction()
            return create(pretrained, out_indices=[strides.index(8)])
        except (RuntimeError, ValueError, OSError) as error:
            raise EvtrackdError(f"timm cannot supply {self.name} with features at stride 8 ({error}).") from None

    def forward(self, crop: Tensor) -> Tensor:
        # Networks round odd sizes differently, but agree on multiples of the stride.
        spare = -int(crop.shape[-1]) % 8
        return self.narrow(self.body(functional.pad(crop, [0, spare, 0, spare]))[0])


def build_backbone(config: ModelConfig, inputs: int) -> tuple[nn.Module, int]:
    """The backbone and its number of output channels."""
    if config.backbone.startswith("timm/"):
        return TimmBackbone(config, inputs), config.width
    if config.backbone == "compact":
        stem = conv_block(inputs, 16, 2)
        return nn.Sequential(stem, conv_block(16, 32, 2), Residual(32, 32), conv_block(32, 64, 2), Residual(64, 64)), 64
    layers = OrderedDict(
        conv1=nn.Conv2d(inputs, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=nn.Sequential(Residual(64, 64), Residual(64, 64)),
        layer2=nn.Sequential(Residual(64, 128, 2), Residual(128, 128)),
    )
    return nn.Sequential(layers), 128


def build_neck(config: ModelConfig, inputs: int, size: int = 3) -> nn.Sequential:
    """Stacked Conv-BN-ReLU layers that bring backbone features to the heat map's cells."""
    layers = [conv_block(inputs, config.width, config.neck_stride, size // 2, size)]
    for index in range(1, config.neck_layers):
        trims_border = index == 1 and config.neck_stride == 2  # 19 cells become the paper's 17
        layers.append(conv_block(config.width, config.width, padding=0 if trims_border else 1))
    return nn.Sequential(*layers)
