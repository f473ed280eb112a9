import pytest
import torch

from mottrack_plugins.detectors.precision import speed_up_backbone

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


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
