"""AGW (Ye et al., TPAMI 2021) for inference, with the weight names of its authors' checkpoints."""

import torch
from torch import nn
from torchvision.models import resnet50


class NonLocal(nn.Module):
    """Dot-product attention over all positions. The released model attends through a single channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv2d(channels, 1, 1) for _ in range(3))
        self.W = nn.Sequential(nn.Conv2d(1, channels, 1), nn.BatchNorm2d(channels))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        # With one channel, (theta phi') g / N equals theta mean(phi g): no N x N matrix is needed.
        context = (self.phi(maps).float() * self.g(maps)).mean((2, 3), keepdim=True)
        return maps + self.W(self.theta(maps) * context)


class Backbone(nn.Module):
    """ResNet-50 with a last stride of 1, no ReLU in the stem, and attention after the last blocks of two stages."""

    def __init__(self) -> None:
        super().__init__()
        resnet = resnet50()
        resnet.layer4[0].conv2.stride = resnet.layer4[0].downsample[0].stride = (1, 1)
        self.conv1, self.bn1, self.maxpool = resnet.conv1, resnet.bn1, resnet.maxpool
        self.layer1, self.layer2, self.layer3, self.layer4 = resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4
        self.NL_2 = nn.ModuleList(NonLocal(512) for _ in range(2))
        self.NL_3 = nn.ModuleList(NonLocal(1024) for _ in range(3))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps = self.layer1(self.maxpool(self.bn1(self.conv1(pixels))))
        for stage, attentions in ((self.layer2, self.NL_2), (self.layer3, self.NL_3)):
            plain = len(stage) - len(attentions)
            for position, block in enumerate(stage):
                maps = block(maps) if position < plain else attentions[position - plain](block(maps))
        return self.layer4(maps)


class GeneralisedMean(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.tensor([3.0]))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.float().clamp(min=1e-6).pow(self.p).mean((2, 3)).pow(1 / self.p)


class AGW(nn.Module):
    """(N, 3, 256, 128) standardised pixels to (N, 2048), taken after the batch-norm neck."""

    def __init__(self) -> None:
        super().__init__()
        self.base = Backbone()
        self.global_pool = GeneralisedMean()
        self.bottleneck = nn.BatchNorm1d(2048)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.bottleneck(self.global_pool(self.base(pixels)))
