import pytest
import torch

from mottrack_plugins.detectors import network
from mottrack_plugins.detectors.network import speed_up_backbone


class CentredConv(torch.nn.Conv2d):
    def forward(self, pixels):
        means = self.weight.view(len(self.weight), -1).mean(dim=1)
        return self._conv_forward(pixels, self.weight - means[:, None, None, None], None)


def test_the_layout_changes_no_feature_and_spares_layers_that_view_their_weights():
    backbone, pixels = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), CentredConv(4, 4, 3)), torch.rand(2, 3, 9, 9)
    expected = backbone(pixels)
    speed_up_backbone(backbone, "cpu", half=True)
    assert not backbone[0].weight.is_contiguous() and backbone(pixels).is_contiguous()
    torch.testing.assert_close(backbone(pixels), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(("weight", "inner_type"), [(1.0, torch.float16), (1e4, torch.float32)])
def test_the_backbone_runs_in_half_precision_unless_it_overflows(weight, inner_type):
    layer = torch.nn.Conv2d(16, 1, 1, bias=False).cuda()
    torch.nn.init.constant_(layer.weight, weight)
    seen = []
    layer.register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    backbone = torch.nn.Sequential(layer)
    speed_up_backbone(backbone, "cuda:0", half=True)
    features = backbone(torch.ones(1, 16, 2, 2, device="cuda"))
    assert (seen[-1], features.dtype) == (inner_type, torch.float32)
    assert features.flatten().tolist() == pytest.approx([16 * weight] * 4, rel=1e-3)


def test_an_overflow_changes_no_other_frame(monkeypatch):
    """With the CPU's autocast in place of CUDA's."""
    monkeypatch.setattr(network, "half_precision", lambda device, half: torch.autocast("cpu", torch.float16))
    backbone = torch.nn.Sequential(torch.nn.Conv2d(1, 1, 1, bias=False)).requires_grad_(False)
    backbone[0].weight.fill_(1001)
    speed_up_backbone(backbone, "cuda:0", half=True)
    dim, bright = torch.full((1, 1, 2, 2), 7.0), torch.full((1, 1, 2, 2), 77.0)
    assert backbone(dim).unique().item() == 7008  # 7007, rounded to float16
    assert backbone(torch.cat([dim, bright])).amax((1, 2, 3)).tolist() == [7008, 77077]
    assert backbone(dim).unique().item() == 7008
