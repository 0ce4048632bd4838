import numpy as np
import pytest
import torch
from PIL import Image

import pixelpipe as pp
from pixelpipe import transforms as T
from pixelpipe.plot.tile import class_name, colour

SIZE = 64


def image(seed=0):
    return torch.randint(256, (3, SIZE, SIZE), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def tile(sheet, step=0, pairs=False):
    """The first sample's pixels, as C×H×W."""
    left = 8 * (1 + pairs) + step * (SIZE + 2)
    return torch.from_numpy(np.array(sheet)[8 : 8 + SIZE, left : left + SIZE]).permute(2, 0, 1)


def one(**fields):
    return tile(pp.show(pp.Pipe([fields]), size=SIZE))


def test_tensors_pil_images_and_unit_floats_are_drawn_as_they_are():
    for value in (image(), Image.fromarray(image().permute(1, 2, 0).numpy()), image() / 255):
        assert torch.equal(one(image=value), image())
    assert torch.equal(one(image=image()[:1]), image()[:1].expand(3, -1, -1))


def test_a_normalised_batch_gets_its_colours_back():
    chain = T.Compose([T.ToTensor(), T.Normalize([0.2, 0.5, 0.7], [0.1, 0.3, 0.2])])
    batch = next(iter(pp.Loader(pp.Pipe([{"image": image(n), "label": n} for n in range(3)]).transform(chain), 3)))
    assert (tile(pp.show(batch, size=SIZE)).int() - image()).abs().max() <= 1


def test_a_transform_is_shown_beside_its_input_and_moves_the_boxes():
    sample = {
        "image": torch.zeros_like(image()),
        "boxes": torch.tensor([[4.0, 30, 20, 50]]),
        "labels": torch.tensor([2]),
    }
    sheet = pp.show(pp.Pipe([sample]), transform=T.RandomHorizontalFlip(1), size=SIZE)
    for step, edges in enumerate([[4, 19], [44, 59]]):
        row = tile(sheet, step, pairs=True)[:, 40]
        assert row.any(0).nonzero().flatten().tolist() == edges
        assert tuple(row[:, edges[0]].tolist()) == colour(2)


@pytest.mark.parametrize("field", ["masks", "segmentation"])
def test_masks_tint_their_own_pixels_when_scaled(field):
    mask = torch.zeros(2 * SIZE, 2 * SIZE, dtype=torch.uint8)
    mask[10:40, 60:100] = 1
    shown = one(
        image=torch.zeros(3, *mask.shape, dtype=torch.uint8), **{field: mask[None] if field == "masks" else mask}
    )
    assert torch.equal(shown.any(0).bool(), mask[::2, ::2].bool())


def test_only_visible_keypoints_are_drawn():
    shown = one(image=torch.zeros_like(image()), keypoints=torch.tensor([[[10.0, 20, 2], [40, 50, 0]]]))
    assert shown[:, 20, 10].any()
    assert not shown[:, 40:].any()


def test_the_seed_decides_the_sheet_and_the_global_generator_is_left_alone():
    data = pp.Pipe([{"image": image(n)} for n in range(20)]).transform(T.RandomResizedCrop(32))
    before = torch.get_rng_state()
    first, again, other = (pp.show(data, 4, seed=seed).tobytes() for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before)


def test_captions_use_class_names_and_survive_any_key():
    data = [{"__key__": "猫\n\udce9" * 500, "image": image(), "label": 1}]
    named = [pp.show(pp.Pipe(data, categories=["a", name])).tobytes() for name in ("cat", "dog")]
    assert named[0] != named[1]
    assert class_name(torch.tensor([0.25, 0.0, 0.75]), ["a", "b", "c"]) == "75% c, 25% a"


def test_samples_without_an_image_are_refused():
    with pytest.raises(ValueError, match=r"\['jpg'\].*\.decode\(\)"):
        pp.show(pp.Pipe([{"jpg": b""}]))
    with pytest.raises(ValueError, match="no samples"):
        pp.show(pp.Pipe([]))


def test_declared_kinds_are_drawn_as_what_they_are():
    region = torch.zeros(SIZE, SIZE, dtype=torch.uint8)
    region[10:40, 20:30] = 255
    depth = torch.linspace(500, 900, SIZE).expand(1, SIZE, SIZE)
    sample = {"far": depth, "image": torch.zeros_like(image()), "truth": region, "clean": image()}
    sheet = pp.show(pp.Pipe([sample]).declare(far="map", truth="segmentation", clean="image"), size=SIZE)
    assert torch.equal(tile(sheet, 0, pairs=True).any(0).bool(), region.bool())
    assert tile(sheet, 1, pairs=True)[0, 0, [0, -1]].tolist() == [0, 255]
    assert torch.equal(tile(sheet, 2, pairs=True), image())


def test_each_view_has_its_own_boxes():
    black = torch.zeros_like(image())
    boxes = {"boxes_a": torch.tensor([[4.0, 30, 20, 50]]), "boxes_b": torch.tensor([[9.0, 30, 12, 50]])}
    sheet = pp.show(pp.Pipe([{"a": black, "b": black, **boxes}]), size=SIZE)
    assert [tile(sheet, n, pairs=True)[:, 40].any(0).nonzero().flatten().tolist() for n in (0, 1)] == [[4, 19], [9, 11]]


def test_a_batch_may_be_a_tuple():
    assert torch.equal(tile(pp.show((image()[None], torch.tensor([3])), size=SIZE)), image())
