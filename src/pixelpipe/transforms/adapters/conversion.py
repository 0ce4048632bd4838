"""`T.convert`, and the conversion of a dataset's transform."""

from collections.abc import Callable, Iterator

from pixelpipe.transforms.adapters.albumentations.pipeline import Pipeline
from pixelpipe.transforms.adapters.converter import Converter, acting_as_pillow
from pixelpipe.transforms.adapters.from_albumentations import Albumentations
from pixelpipe.transforms.adapters.recognition import ContainerSpec
from pixelpipe.transforms.base import Transform
from pixelpipe.transforms.containers import Compose, Identity, Views, build
from pixelpipe.transforms.convert import ToDtype, ToImage, ToPILImage, ToTensor
from pixelpipe.transforms.foreign import Foreign
from pixelpipe.transforms.fused.fusion import FusedTransform
from pixelpipe.transforms.geometry import FiveCrop, TenCrop

_TO_TENSORS = (ToDtype, ToImage, ToTensor)


def convert(obj: object) -> Transform:
    """Returns pixelpipe's transform for another library's, with the same type, dtype and range of result.

        T.convert(ResNet50_Weights.DEFAULT.transforms())
        T.convert(timm.data.create_transform(224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1"))
        T.convert(AutoImageProcessor.from_pretrained("facebook/dinov2-small"))

    Pipes, containers and Loaders do this by themselves. Call it to be sure that nothing was left unconverted, or to
    script or export the result.

    Args:
        obj: a torchvision transform (v1 or v2), `weights.transforms()`, what `timm.data.create_transform` builds,
            timm's `Mixup`, an Albumentations pipeline, or a Hugging Face image processor, whose counterpart gives one
            image's `pixel_values`.

    Raises:
        TypeError: if a part has no counterpart, such as a `Lambda` or a subclass. The message names each.
    """
    converter = Converter(on_request=True)
    result = build(converter.convert(obj))
    others = [module.name for module in result.modules() if isinstance(module, Foreign | Albumentations)]
    if others or converter.unconverted:
        raise TypeError(
            f"pixelpipe has no counterpart of {', '.join(converter.unconverted or others)}. To run it as it is, "
            "give the transform to .transform or T.Compose without T.convert"
        )
    return result


def for_pillow_images(transform: Callable[..., object] | None) -> Transform:
    """Converts a dataset's transform. Given a uint8 tensor, the result acts as `transform` does on a PIL image."""
    if transform is None:
        return ToPILImage()
    converter = Converter(on_request=False, in_dataset=True)
    root = build(converter.convert(transform, inner=True, pillow=True))
    converter.warn()
    if any(isinstance(module, Views | FiveCrop | TenCrop) for module in root.modules()):  # these differ in a sample
        return Compose([ToPILImage(), Foreign(transform)])
    steps = list(_in_order(root))
    end = next(
        (place for place, step in enumerate(steps) if not (_ignores_pillow(step) or _keeps_pillow(step))), len(steps)
    )
    steps[:end] = [Identity() if _ignores_pillow(step) else step for step in steps[:end]]
    bridge = [] if end < len(steps) and isinstance(steps[end], _TO_TENSORS) else [ToPILImage()]
    return build(ContainerSpec("Compose", [*map(acting_as_pillow, steps[:end]), *bridge, *steps[end:]]))


def for_batches(transform: object) -> Transform | None:
    """The counterpart of another library's transform, if all of it has one."""
    converter = Converter(on_request=False)
    found = converter.convert(transform)
    return None if found is transform or converter.unconverted else build(found)


def _in_order(transform: Transform) -> Iterator[Transform]:
    """Unlike `steps.flatten`, it leaves a subclass of Compose whole. The steps' draws depend on that."""
    if type(transform) is Compose:
        for step in transform.transforms:
            yield from _in_order(step)
    else:
        yield transform


def _ignores_pillow(step: Transform) -> bool:
    """Whether it does nothing to a PIL image."""
    return isinstance(step, ToDtype) and step.tensors_only


def _keeps_pillow(step: Transform) -> bool:
    """Whether it is fused, and would return a PIL image if it were given one."""
    makes_tensors = any(isinstance(module, (*_TO_TENSORS, Pipeline)) for module in step.modules())
    return not makes_tensors and not FusedTransform(step).unfused_names
