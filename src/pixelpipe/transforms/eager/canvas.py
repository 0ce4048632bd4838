"""What a transform acts on. `Canvas` changes one sample at once, and `BatchCanvas` records the same calls for many."""

import torch
from torch import Tensor

from pixelpipe.errors import MissingFieldError, PipelineError, TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import draws
from pixelpipe.transforms.eager.annotations import SampleAnnotations
from pixelpipe.transforms.eager.operations import adjusted
from pixelpipe.transforms.eager.rasters import Rasters
from pixelpipe.transforms.functional import color, convert, geometry, inputs
from pixelpipe.transforms.functional.dtypes import channel_values, check_range, value_bits, white
from pixelpipe.transforms.scripting import Column, Picture, Value


class Canvas:
    """A sample's fields, and the kinds that were declared for them. Arguments are columns of one value.

    Sizes and draws are those of the first image. A transform that touches `image` or `fields` itself has to say in
    `_unfused` why it is not fused.
    """

    def __init__(self, fields: dict[str, Tensor], declared: dict[str, str]) -> None:
        self.fields = fields
        self.declared = declared
        self.rasters = Rasters(fields, declared)
        self.annotations = SampleAnnotations(fields, declared)
        self.has_views = False  # whether T.Views has replaced the images
        self.skips_first_image = False  # whether changes of colour and type leave the first image out
        if len(self.rasters.images) == 0:
            raise MissingFieldError(
                f"a transform needs an 'image' field, but the sample has {list(fields.keys())}: "
                "name one so, as in .rename(image='jpg;png'), or declare one as an image"
            )

    @property
    def image(self) -> Picture:
        return self.fields[self.rasters.images[0]]

    @image.setter
    def image(self, image: Picture) -> None:
        self.fields[self.rasters.images[0]] = image

    def images(self) -> list[str]:
        return self.rasters.images[1:] if self.skips_first_image else self.rasters.images

    def replace(self, fields: dict[str, Tensor]) -> None:
        """Takes these fields in place of its own, for the steps that follow."""
        clamps, size_before = self.annotations.clamps, self.rasters.size_before
        self.fields = fields
        self.rasters, self.annotations = Rasters(fields, self.declared), SampleAnnotations(fields, self.declared)
        self.annotations.clamps, self.rasters.size_before = clamps, size_before

    def moving(self) -> list[str]:
        """The fields that have to follow the first image when it moves."""
        names = self.annotations.boxes + self.rasters.others + self.annotations.keypoints
        return names + ["to_original"] if self.annotations.has_to_original else names  # noqa: RUF005 (for TorchScript)

    def refuse(self, who: str, fix: str, takes_images: bool = False) -> None:
        """Raises if there are fields to move, for a step that cannot. `takes_images` allows further images."""
        for name in self.moving():
            if not (takes_images and name in self.images()):
                raise PipelineError(f"{who} cannot move the sample's {name} with its image: {fix}")

    def check(self) -> None:
        inputs.check_image(self.image)

    def size(self) -> list[Column]:
        """The first image's height and width."""
        return [C.column(side) for side in self.rasters.size()]

    def channels(self) -> int:
        return inputs.get_num_channels(self.image)

    def is_batch(self) -> bool:
        image = self.image
        return isinstance(image, Tensor) and image.dim() > 3

    def white(self) -> float:
        image = self.image
        return white(image.dtype) if isinstance(image, Tensor) else 255.0

    def begin(self, mask: Column) -> bool:
        """Whether `mask` picks any sample. If so, operations reach only those until `end`, which must be called."""
        return C.any_of(mask)

    def end(self) -> None:
        pass

    def reject(self, mask: Column, message: str) -> None:
        """Fails the samples that `mask` picks. `message` has two {} for the image's height and width."""
        if C.any_of(mask):
            height, width = self.rasters.size()
            raise TransformError(message.format(height, width))

    def crop(self, top: Value, left: Value, height: Value, width: Value) -> None:
        if self.annotations.any():
            self.annotations.shift(self.size(), -C.column(left), -C.column(top), [C.column(height), C.column(width)])
        self.rasters.crop(top, left, height, width)

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        if self.annotations.any():
            self.annotations.resize(self.size(), [C.column(height), C.column(width)])
        self.rasters.resize(height, width, mode, antialias)

    def flip(self, horizontal: bool) -> None:
        if self.annotations.any():
            self.annotations.flip(self.size(), horizontal)
        self.rasters.flip(horizontal)

    def transpose(self) -> None:
        if self.annotations.any():
            self.annotations.transpose(self.size())
        self.rasters.transpose()

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        """`margins` are left, top, right and bottom, and none is negative."""
        if self.annotations.any():
            left, top, right, bottom = margins
            size = self.size()
            self.annotations.shift(size, left, top, [size[0] + top + bottom, size[1] + left + right])
        self.rasters.pad(margins, mode, fill, mask_fill)

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        """`matrix` leads from the output to the source. It has 6 values, or 8 for a perspective."""
        if self.annotations.any():
            self.annotations.warp(self.size(), matrix, [C.column(height), C.column(width)])
        self.rasters.affine(matrix, height, width, mode, fill, mask_fill)

    def elastic(self, displacement: Tensor, mode: str, fill: list[float] | None, mask_fill: float) -> None:
        if self.annotations.has_to_original:
            raise PipelineError("no matrix describes an elastic deformation: leave it out, or do not pass record=True")
        self.annotations.elastic(self.size(), displacement)
        self.rasters.elastic(displacement, mode, fill, mask_fill)

    def adjust(self, operation: str, values: list[Column]) -> None:
        """Applies an operation on pixels, such as "hue", to every image."""
        for name in self.images():
            self.fields[name] = adjusted(operation, self.fields[name], C.to_floats(values))

    def adjust_where(self, mask: Column, operation: str, amount: Column) -> None:
        """`adjust`, for the samples that `mask` picks."""
        if C.any_of(mask):
            self.adjust(operation, [amount])

    def grayscale(self, channels: int) -> None:
        """With 0, each image keeps its number of channels."""
        for name in self.images():
            image = self.fields[name]
            self.fields[name] = color.rgb_to_grayscale(image, channels if channels else inputs.get_num_channels(image))

    def to_rgb(self) -> None:
        for name in self.images():
            self.fields[name] = color.grayscale_to_rgb(self.fields[name])

    def erase(
        self, top: Value, left: Value, height: Value, width: Value, value: list[float] | None, keys: Column, flat: bool
    ) -> None:
        """A `value` of None is normal noise, which has one value for each channel if it is `flat`."""
        y, x, rows, columns = C.to_int(top), C.to_int(left), C.to_int(height), C.to_int(width)
        for name in self.images():
            image, s = convert.to_image(self.fields[name]), self.rasters.scale(name)
            if value is None:
                shape = [image.shape[-3], 1, 1] if flat else [image.shape[-3], rows * s, columns * s]
                patch = draws.normal_field(keys, shape, image.device)
                patch = patch if image.is_floating_point() else patch.long()
            else:
                patch = channel_values("value", value, image)
            self.fields[name] = geometry.erase(self.fields[name], y * s, x * s, rows * s, columns * s, patch)

    def to_image(self) -> None:
        for name in self.images():
            self.fields[name] = convert.to_image(self.fields[name])

    def to_tensor(self) -> None:
        for name in self.images():
            self.fields[name] = convert.to_tensor(self.fields[name])

    def to_dtype(self, dtype: torch.dtype, scale: bool, tensors_only: bool = False) -> None:
        for name in self.images():
            if scale and value_bits(dtype) > 0:
                check_range("scaling to integers", self.fields[name])
            if isinstance(self.fields[name], Tensor) or not tensors_only:
                self.fields[name] = convert.to_dtype(self.fields[name], dtype, scale)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        for name in self.images():
            self.fields[name] = convert.normalize(self.fields[name], mean, std)

    def set_clamping(self, clamps: bool) -> None:
        self.annotations.clamps = clamps
