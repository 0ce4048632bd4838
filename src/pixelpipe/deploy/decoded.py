"""Takes the decoding out of a module, for `export(decode=False)`. What is left runs without pixelpipe."""

from torch import Tensor, nn

from pixelpipe.deploy.models import WithModel
from pixelpipe.deploy.predictor import Predictor
from pixelpipe.transforms.containers import Identity
from pixelpipe.transforms.decode import DecodeImage
from pixelpipe.transforms.steps import replacing


class DecodedPredictor(WithModel):
    """A Predictor that takes one C×H×W image, an N×C×H×W batch, or a list of images."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.transform = without_decoding(predictor.transform)
        self._set_model(predictor.model, predictor.stack)

    def prepared(self, images: Tensor | list[Tensor]) -> list[Tensor]:
        if isinstance(images, Tensor):  # noqa: SIM108 (TorchScript narrows the type only here)
            each = list(images.unbind()) if images.dim() == 4 else [images]
        else:
            each = images
        for image in each:
            if image.dim() != 3:
                raise ValueError(f"this file takes decoded C×H×W images, but got the shape {list(image.shape)}")
        return [self.transform(image) for image in each]

    def forward(self, images: Tensor | list[Tensor]):  # type: ignore[no-untyped-def]
        return self._predict(self.prepared(images))


def without_decoding(module: nn.Module) -> nn.Module:
    """Returns a copy that shares the module's weights. Random transforms keep their keys."""
    return replacing(module, {Predictor: DecodedPredictor, DecodeImage: lambda _: Identity()})
