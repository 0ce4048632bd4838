"""What a transform acts on. `Canvas` is one sample, changed at once; `BatchCanvas` records the same calls for many."""

import torch
from torch import Tensor

from pixelpipe.errors import MissingFieldError, PipelineError, TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import draws
from pixelpipe.transforms.eager.annotations import Annotations
from pixelpipe.transforms.eager.operations import adjusted
from pixelpipe.transforms.eager.rasters import Rasters
from pixelpipe.transforms.functional import color, convert, geometry, inputs
from pixelpipe.transforms.functional.dtypes import channel_values, white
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
        self.annotations = Annotations(fields, declared)
        self.viewed = False  # whether T.Views has replaced the images
        self.spares_first = False  # whether changes of colour and type leave the first image out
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
        return self.rasters.images[1:] if self.spares_first else self.rasters.images

    def replace(self, fields: dict[str, Tensor]) -> None:
        """Goes on with another sample."""
        clamps, size_before = self.annotations.clamps, self.rasters.size_before
        self.fields = fields
        self.rasters, self.annotations = Rasters(fields, self.declared), Annotations(fields, self.declared)
        self.annotations.clamps, self.rasters.size_before = clamps, size_before

    def moving(self) -> list[str]:
        """The fields that have to follow the first image when it moves."""
        names = self.annotations.boxes + self.rasters.others + self.annotations.keypoints
        return names + ["to_original"] if self.annotations.records else names  # noqa: RUF005 (for TorchScript)

    def refuse(self, who: str, fix: str, takes_images: bool = False) -> None:
        for name in self.moving():
            if not (takes_images and name in self.images()):
                raise PipelineError(f"{who} cannot move the sample's {name} with its image: {fix}")

    def check(self) -> None:
        inputs.check_image(self.image)

    def size(self) -> tuple[Column, Column]:
        height, width = self.rasters.size()
        return C.column(height), C.column(width)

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
            self.annotations.shift(self._size(), -C.column(left), -C.column(top), [C.column(height), C.column(width)])
        self.rasters.crop(top, left, height, width)

    def resize(self, height: Value, width: Value, mode: str, antialias: bool) -> None:
        if self.annotations.any():
            self.annotations.resize(self._size(), [C.column(height), C.column(width)])
        self.rasters.resize(height, width, mode, antialias)

    def flip(self, horizontal: bool) -> None:
        if self.annotations.any():
            self.annotations.flip(self._size(), horizontal)
        self.rasters.flip(horizontal)

    def transpose(self) -> None:
        if self.annotations.any():
            self.annotations.transpose(self._size())
        self.rasters.transpose()

    def pad(self, margins: list[Column], mode: str, fill: list[float] | None, mask_fill: float) -> None:
        """`margins` are left, top, right and bottom, and none is negative."""
        if self.annotations.any():
            left, top, right, bottom = margins
            size = self._size()
            self.annotations.shift(size, left, top, [size[0] + top + bottom, size[1] + left + right])
        self.rasters.pad(margins, mode, fill, mask_fill)

    def affine(
        self, matrix: list[Column], height: Value, width: Value, mode: str, fill: list[float] | None, mask_fill: float
    ) -> None:
        """`matrix` leads from the output to the source. It has 6 values, or 8 for a perspective."""
        if self.annotations.any():
            self.annotations.warp(self._size(), matrix, [C.column(height), C.column(width)])
        self.rasters.affine(matrix, height, width, mode, fill, mask_fill)

    def elastic(self, displacement: Tensor, mode: str, fill: list[float] | None, mask_fill: float) -> None:
        if self.annotations.records:
            raise PipelineError("no matrix describes an elastic deformation: leave it out, or do not pass record=True")
        self.annotations.elastic(self._size(), displacement)
        self.rasters.elastic(displacement, mode, fill, mask_fill)

    def adjust(self, operation: str, values: list[Column]) -> None:
        """Applies an operation on pixels, such as "hue", to every image."""
        for name in self.images():
            self.fields[name] = adjusted(operation, self.fields[name], C.reals(values))

    def grayscale(self, channels: int) -> None:
        """With 0, each image keeps its number of channels."""
        for name in self.images():
            image = self.fields[name]
            self.fields[name] = color.rgb_to_grayscale(image, channels if channels else inputs.get_num_channels(image))

    def to_rgb(self) -> None:
        for name in self.images():
            self.fields[name] = color.grayscale_to_rgb(self.fields[name])

    def erase(
        self,
        top: Value,
        left: Value,
        height: Value,
        width: Value,
        value: list[float] | None,
        keys: Column,
        flat: bool = False,
    ) -> None:
        """A `value` of None is normal noise, which has one value for each channel if it is `flat`."""
        y, x, rows, columns = C.whole(top), C.whole(left), C.whole(height), C.whole(width)
        for name in self.images():
            image, s = convert.to_image(self.fields[name]), self.rasters.scale(name)
            if value is None:
                patch = draws.normal_field(
                    keys, [image.shape[-3], 1 if flat else rows * s, 1 if flat else columns * s], image.device
                )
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

    def to_dtype(self, dtype: torch.dtype, scale: bool) -> None:
        for name in self.images():
            self.fields[name] = convert.to_dtype(self.fields[name], dtype, scale)

    def normalize(self, mean: list[float], std: list[float]) -> None:
        for name in self.images():
            self.fields[name] = convert.normalize(self.fields[name], mean, std)

    def cast_masks(self, dtype: torch.dtype) -> None:
        self.rasters.cast_masks(dtype)

    def clamps(self) -> bool:
        return self.annotations.clamps

    def set_clamping(self, clamps: bool) -> None:
        self.annotations.clamps = clamps

    def clamp_boxes(self) -> None:
        self.annotations.clamp_boxes(self._size())

    def clamp_keypoints(self) -> None:
        self.annotations.clamp_keypoints(self._size())

    def swap_keypoints(self, pairs: list[list[int]]) -> None:
        self.annotations.swap_keypoints(pairs)

    def sanitize_boxes(self, min_size: float, min_area: float, min_visibility: float) -> None:
        self.annotations.sanitize_boxes(self._size(), min_size, min_area, min_visibility)

    def sanitize_keypoints(self) -> None:
        self.annotations.sanitize_keypoints(self._size())

    def boxes(self) -> list[Column]:
        """Each sample's boxes, as float64 of shape 4×M."""
        return self.annotations.each_boxes()

    def keep(self, masks: list[Column]) -> None:
        """Drops objects: `masks` are for the entries of `boxes()`."""
        self.annotations.keep_each(masks)

    def _size(self) -> list[Column]:
        height, width = self.size()
        return [height, width]
