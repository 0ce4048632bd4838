"""DALI on the CPU. It decodes only the crop, and hands its batches to torch without a copy."""

import torch
from nvidia.dali import fn, math, pipeline_def, types

from benchmarks import data


def settings(case):
    return [{"threads": threads} for threads in (case.cores, case.cores + 1)]


@pipeline_def
def recipe(case):
    paths, labels = zip(*data.files(case), strict=True)
    encoded, labels = fn.readers.file(files=list(paths), labels=list(labels), random_shuffle=case.recipe.shuffle)
    options = {"device": "cpu", "output_type": types.RGB, "adjust_orientation": False}
    if case.name != "eval":
        images = fn.decoders.image_random_crop(
            encoded, random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3], num_attempts=10, **options
        )
    else:
        shape = fn.peek_image_shape(encoded, adjust_orientation=False, dtype=types.FLOAT)
        side = math.min(shape[0], shape[1]) * (224 / 256)
        images = fn.decoders.image_crop(encoded, crop_h=side, crop_w=side, **options)
    images = fn.resize(images, size=[224, 224], interp_type=types.INTERP_LINEAR, antialias=True)
    mean, std = ([255 * value for value in values] for values in case.recipe.normalization)
    mirror = fn.random.coin_flip() if case.name != "eval" else 0
    return fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=mirror, output_layout="CHW"), labels


def batches(case, threads):
    pipeline = recipe(case, batch_size=case.batch_size, num_threads=threads, device_id=None, seed=0)
    pipeline.build()
    while True:
        yield tuple(torch.from_dlpack(output.as_tensor()) for output in pipeline.run())
