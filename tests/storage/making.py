"""Archives and shards for tests, written by the standard library."""

import io
import random
import tarfile
import zipfile


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def tar_of(members, format=tarfile.PAX_FORMAT, mode="w"):
    """`members` maps names to bytes, or lists such pairs. A TarInfo in place of a name is added as it is."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode, format=format) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return data.getvalue()


def entry(name, **attributes):
    info = tarfile.TarInfo(name)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info


def zip_of(members, method=zipfile.ZIP_STORED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def shard(number, count, payload=0):
    """Samples `NUMBER-0` and so on, each with a `cls` of 1000 * number + its place, and `payload` bytes in `bin`."""
    members = {}
    for place in range(count):
        members[f"{number}-{place}.cls"] = b"%d" % (1000 * number + place)
        members[f"{number}-{place}.bin"] = noise(payload, 1000 * number + place)
    return tar_of(members)


def serve_shards(server, counts, payload=0):
    """The pattern of new shards on a test server, and all their classes in order."""
    for number, count in enumerate(counts):
        server.put(f"s-{number:03d}.tar", shard(number, count, payload))
    classes = [1000 * number + place for number, count in enumerate(counts) for place in range(count)]
    return server.url(f"s-{{000..{len(counts) - 1:03d}}}.tar"), classes


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def size_of(folder):
    try:
        return sum(path.stat().st_size for path in files_in(folder))
    except FileNotFoundError:  # another thread has renamed or evicted a file
        return size_of(folder)
