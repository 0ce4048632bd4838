"""The operations on pixels, by the names that the native core's table gives them (native/run/operations.cpp)."""

from pixelpipe.transforms.functional import color, filters, inputs
from pixelpipe.transforms.functional.dtypes import check_range
from pixelpipe.transforms.scripting import Picture


def adjusted(name: str, image: Picture, values: list[float]) -> Picture:
    """TorchScript cannot hold functions in a dict, hence the branches."""
    if name not in ["hue", "invert", "autocontrast", "blur", "box_blur", "permute"]:  # which cut nothing off
        check_range(name, image)
    if name == "brightness":
        image = color.adjust_brightness(image, values[0])
    elif name == "contrast":
        image = color.adjust_contrast(image, values[0])
    elif name == "saturation":
        image = color.adjust_saturation(image, values[0])
    elif name == "hue":
        image = color.adjust_hue(image, values[0])
    elif name == "sharpness":
        image = filters.adjust_sharpness(image, values[0])
    elif name == "posterize":
        image = color.posterize(image, int(values[0]))
    elif name == "solarize":
        image = color.solarize(image, values[0])
    elif name == "solarize_add":
        image = color.solarize_add(image, int(values[0]))
    elif name == "invert":
        image = color.invert(image)
    elif name == "autocontrast":
        image = color.autocontrast(image)
    elif name == "equalize":
        image = color.equalize(image)
    elif name == "blur":
        image = filters.gaussian_blur(image, [int(values[0]), int(values[1])], values[2:])
    elif name == "box_blur":
        image = filters.box_blur(image, values[0])
    elif name == "permute":
        if inputs.get_num_channels(image) > 1:  # a grey second image has nothing to reorder
            image = color.permute_channels(image, [int(value) for value in values])
    else:
        raise ValueError(f"there is no operation called {name}")
    return image
