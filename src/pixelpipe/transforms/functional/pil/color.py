from PIL import Image, ImageEnhance, ImageOps


def grayscale(image: Image.Image, channels: int) -> Image.Image:
    grey = image.convert("L")
    return grey if channels == 1 else grey.convert("RGB")


def brightness(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def contrast(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def saturation(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Color(image).enhance(factor)


def hue(image: Image.Image, turn: float) -> Image.Image:
    if len(image.getbands()) < 3:
        return image
    turned = [(level + int(turn * 255)) % 256 for level in range(256)]
    result = image.convert("HSV").point([*turned, *range(256), *range(256)]).convert(image.mode)
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    return result


def gamma(image: Image.Image, power: float, gain: float) -> Image.Image:
    return image.point(lambda level: min(int(255.999 * gain * (level / 255) ** power), 255))


def posterize(image: Image.Image, bits: int) -> Image.Image:
    return image.point(lambda level: level >> (8 - bits) << (8 - bits))


def solarize(image: Image.Image, threshold: float) -> Image.Image:
    return image.point(lambda level: level if level < threshold else 255 - level)


def solarize_add(image: Image.Image, amount: int) -> Image.Image:
    return image.point(lambda level: min(level + amount, 255) if level < 128 else level)


def permute(image: Image.Image, order: list[int]) -> Image.Image:
    bands = image.split()
    return image if len(bands) == 1 else Image.merge(image.mode, [bands[index] for index in order])


invert, autocontrast, equalize = ImageOps.invert, ImageOps.autocontrast, ImageOps.equalize
