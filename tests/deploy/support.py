import onnxruntime
import pytest
import torch
from torch import Tensor, nn

import pixelpipe as pp
from pixelpipe import transforms as T
from tests.image.support import exif_of
from tests.samples import MEAN, STD
from tests.transforms.cases import FLOAT, encoded, textured

ANY_SIZE = pytest.mark.skipif(torch.__version__ < "2.7", reason="torch 2.6 cannot export a resize for any size")
PREPARE = T.Compose([T.Resize(36), T.CenterCrop(32), FLOAT, T.Normalize(MEAN, STD)])
SIZES = [(50, 70), (70, 50), (36, 36), (9, 301), (1, 1)]
FILES = [
    encoded(textured(150, 203)),
    encoded(textured(67, 45), progressive=True),
    encoded(textured(90, 161), exif=exif_of(6)),
    encoded(textured(33, 80, 1)),
    encoded(textured(51, 39, 4), "PNG", exif=exif_of(5)),
    encoded(textured(13, 9, 1), "PNG"),
]
CHAINS = {
    "nothing": T.Identity(),
    "evaluation": PREPARE,
    "bicubic": T.Compose([T.Resize(30, "bicubic", max_size=41), T.Pad((-1, 2, 3, 0), fill=(1, 2, 3)), T.Grayscale()]),
    "half": T.Compose([T.Resize((20, 24)), T.ToDtype(torch.float16, scale=True)]),
    "bfloat16": T.Compose([T.Letterbox((20, 24), 114), FLOAT, T.ToDtype(torch.bfloat16)]),
    "with a tail": T.Compose([T.Resize(21), FLOAT, T.CenterCrop(20)]),
}


def loaded(files, transform, **options):
    """Each file's image, as the Loader gives it."""
    pipe = pp.Pipe([{"image": data.numpy().tobytes()} for data in files]).decode(**options).transform(transform)
    return [batch["image"][0].clone() for batch in pp.Loader(pipe, 1, num_workers=0)]


def load(path):
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        return lambda image: torch.from_numpy(session.run(["output"], {"image": image.numpy()})[0])
    return torch.jit.load(path) if path.suffix == ".pt" else torch.export.load(path).module()


class Detector(nn.Module):
    """Takes and returns lists, as torchvision's detectors do."""

    def forward(self, images: list[Tensor]) -> list[dict[str, Tensor]]:
        return [{"rows": image.mean([0, 2]), "columns": image.mean([0, 1])} for image in images]
