import onnxruntime
import pytest
import torch
from torch import Tensor, nn

from pixelpipe import transforms as T
from tests.samples import MEAN, STD
from tests.transforms.cases import FLOAT

ANY_SIZE = pytest.mark.skipif(torch.__version__ < "2.7", reason="torch 2.6 cannot export a resize for any size")
PREPARE = T.Compose([T.Resize(36), T.CenterCrop(32), FLOAT, T.Normalize(MEAN, STD)])
SIZES = [(50, 70), (70, 50), (36, 36), (9, 301), (1, 1)]


def load(path):
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        return lambda image: torch.from_numpy(session.run(["output"], {"image": image.numpy()})[0])
    return torch.jit.load(path) if path.suffix == ".pt" else torch.export.load(path).module()


class Detector(nn.Module):
    """Takes and returns lists, as torchvision's detectors do."""

    def forward(self, images: list[Tensor]) -> list[dict[str, Tensor]]:
        return [{"rows": image.mean([0, 2]), "columns": image.mean([0, 1])} for image in images]
