"""TurboLoader's fused C++ loader. It reads only a tar of JPEGs, which is packed beforehand and not timed."""

import itertools
import tarfile

import numpy as np
import torch
import turboloader

from benchmarks import data

_MEMBERS = 2000  # at least, so that little time goes on starting epochs


def settings(case):
    """Without antialiasing it does less work than the others. Its pool is sized by the machine, not by `workers`."""
    return [{"workers": case.cores, "antialias": antialias} for antialias in (False, True)]


def pack(case):
    files = data.files(case)
    files *= -(-_MEMBERS // len(files))
    path = case.scratch / f"{case.recipe.data}.tar"
    if not path.exists():
        with tarfile.open(path.with_suffix(".part"), "w", format=tarfile.USTAR_FORMAT) as archive:
            for number, (file, _) in enumerate(files):
                with open(file, "rb") as content:
                    member = tarfile.TarInfo(f"{number:08}.jpg")
                    member.size = content.seek(0, 2)
                    content.seek(0)
                    archive.addfile(member, content)
        path.with_suffix(".part").rename(path)
    return path, np.array([label for _, label in files])


def batches(case, workers, antialias):
    path, labels = pack(case)
    loader = turboloader.DataLoader(
        str(path),
        batch_size=case.batch_size,
        num_workers=workers,
        image_size=case.recipe.shape[1:],
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        shuffle=True,
        drop_last=True,
        train_aug=True,
        antialias=antialias,
    )
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        for images, about in loader:
            yield torch.from_numpy(images), torch.from_numpy(labels[about["indices"]])
