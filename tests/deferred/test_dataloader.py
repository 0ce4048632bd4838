import copy
import inspect
import pickle
import re
import warnings
from functools import partial

import pytest
import torch
from PIL import Image, ImageEnhance
from torch.utils.data import DataLoader, Dataset, RandomSampler, default_collate, get_worker_info
from torchvision import transforms as T
from torchvision.transforms import functional as F

import pixelpipe as pp
from benchmarks import patterns
from tests.deferred.compare import epochs, frozen, generator_states

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Watched(Dataset):
    """The usual recipe, with whether each image was deferred."""

    def __init__(self, photos):
        self.paths, self.transform = photos.paths, patterns.usual(photos).load.transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), type(image) is not Image.Image


def all_deferred(loader):
    flags = torch.cat([flags for _, flags in loader])
    return len(flags) == 12 and bool(flags.all())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", patterns.PATTERNS)
def test_batches_and_generators_are_torchs(jpegs, name, workers):
    theirs, ours = (
        epochs(partial(patterns.loader, kind, name, jpegs, batch_size=5, num_workers=workers), 1 if workers else 2)
        for kind in (DataLoader, pp.DataLoader)
    )
    assert theirs[0] and ours == theirs


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_workers_of_any_kind_defer_and_give_torchs_batches(jpegs, context):
    options = {"batch_size": 4, "shuffle": True, "num_workers": 1, "persistent_workers": True}
    runs = []
    for kind, start in ((DataLoader, "fork"), (pp.DataLoader, context)):
        patterns.seed(0)
        loader = kind(Watched(jpegs), multiprocessing_context=start, **options)
        runs.append([batch for _ in range(2) for batch in loader])
    assert frozen([images for images, _ in runs[0]]) == frozen([images for images, _ in runs[1]])
    assert all(flags.all() for _, flags in runs[1]) and not any(flags.any() for _, flags in runs[0])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("wrap", [lambda dataset: dataset, pp.Pipe], ids=["dataset", "pipe"])
def test_the_pipe_loader_runs_a_dataset_on_deferred_images_too(jpegs, wrap, workers):
    dataset = Watched(jpegs)
    dataset.transform = T.Compose([T.Resize((20, 24)), T.ToTensor()])
    ((images, flags),) = pp.Loader(wrap(dataset), 12, num_workers=workers)
    assert flags.all() and torch.equal(images, next(iter(DataLoader(dataset, 12)))[0])


def test_single_samples_are_ordinary_tensors(jpegs):
    make = partial(patterns.loader, name="usual", photos=jpegs, batch_size=None)
    assert epochs(partial(make, pp.DataLoader)) == epochs(partial(make, DataLoader))


def test_a_batch_that_is_kept_is_never_overwritten(jpegs):
    photos = patterns.Photos(jpegs.folder, jpegs.scratch, side=128)
    kept = []
    for kind in (DataLoader, pp.DataLoader):
        patterns.seed(0)
        kept.append(frozen([images[0] for images, _ in patterns.loader(kind, "usual", photos, batch_size=2)]))
    assert kept[0] == kept[1]


def test_training_gives_equal_weights(jpegs):
    weights = []
    for kind in (DataLoader, pp.DataLoader):
        patterns.seed(0)
        layers = torch.nn.Conv2d(3, 4, 5, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout(), torch.nn.Flatten()
        model = torch.nn.Sequential(*layers, torch.nn.Linear(4 * 13 * 13, 2))
        optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
        loader = patterns.loader(kind, "image_folder", jpegs, batch_size=6)
        for images, labels in (batch for _ in range(25) for batch in loader):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        weights.append(frozen(model.state_dict()))
    assert weights[0] == weights[1]


def test_it_has_torchs_arguments_and_keeps_the_collate_functions_face(jpegs):
    class Mixup:
        enabled = True

        def __call__(self, samples):
            return self.enabled

    dataset, collate = Watched(jpegs), Mixup()
    loader = pp.DataLoader(dataset, 12, collate_fn=collate)
    assert isinstance(loader, DataLoader) and inspect.signature(pp.DataLoader.__init__) == inspect.signature(
        DataLoader.__init__
    )
    assert loader.dataset is dataset and loader.collate_fn == collate and isinstance(loader.collate_fn, Mixup)
    loader.collate_fn.enabled = False
    assert list(loader) == [False]
    loader.collate_fn = default_collate
    assert (
        all_deferred(loader)
        and all_deferred(copy.deepcopy(loader))
        and all_deferred(pickle.loads(pickle.dumps(loader)))
    )


def test_torchs_own_loader_and_the_libraries_are_left_as_they_were(jpegs):
    def functions():
        return Image.OPEN["JPEG"], Image.new, F.to_tensor, T.Compose.__call__, ImageEnhance.Contrast.__init__

    dataset, before = Watched(jpegs), functions()
    assert all_deferred(pp.DataLoader(dataset, 4))
    with pytest.raises(IndexError):
        list(pp.DataLoader(dataset, sampler=[99]))
    assert functions() == before
    assert not any(flags.any() for _, flags in DataLoader(dataset, 4))


def test_a_function_that_the_user_has_replaced_is_called(jpegs, monkeypatch):
    list(patterns.loader(pp.DataLoader, "usual", jpegs))
    monkeypatch.setattr(F, "to_tensor", lambda image: torch.ones(3, 2, 2))
    assert [images.shape for images, _ in patterns.loader(pp.DataLoader, "usual", jpegs, batch_size=12)] == [
        (12, 3, 2, 2)
    ]


def test_images_that_come_only_late_in_an_epoch_are_deferred_again(jpegs):
    class Late(Watched):
        def __getitem__(self, index):
            return super().__getitem__(index % 12)[1] if index >= 10 else False

    assert list(pp.DataLoader(Late(jpegs), sampler=range(50)))[-1]


def test_it_stays_deferred_after_accelerate(jpegs):
    from accelerate import Accelerator, skip_first_batches

    prepared = Accelerator(cpu=True).prepare(pp.DataLoader(Watched(jpegs), 4, shuffle=True))
    assert all_deferred(prepared) and all_deferred(skip_first_batches(prepared, 0))


def test_it_stays_deferred_after_fabric_and_lightning(jpegs):
    import lightning
    from lightning.fabric.utilities.data import _update_dataloader

    loader = pp.DataLoader(Watched(jpegs), 4)
    assert all_deferred(lightning.Fabric(accelerator="cpu", devices=1).setup_dataloaders(loader))
    assert all_deferred(_update_dataloader(loader, RandomSampler(loader.dataset)))

    class Model(lightning.LightningModule):
        def predict_dataloader(self):  # Lightning rebuilds a loader for predicting
            return pp.DataLoader(Watched(jpegs), batch_size=4)

        def predict_step(self, batch):
            return batch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trainer = lightning.Trainer(accelerator="cpu", devices=1, barebones=True)
        assert all_deferred(trainer.predict(Model()))


class Peeking(Watched):
    def __getitem__(self, index):
        self.process = get_worker_info()
        image = Image.open(self.paths[index]).convert("RGB")
        if index % 4 == 0:
            image.getpixel((0, 0))  # the peek
        return self.transform(image)


@pytest.mark.parametrize("workers", [0, 1])
def test_explain_counts_the_images_and_names_the_line(jpegs, workers):
    source, start = inspect.getsourcelines(Peeking)
    line = start + next(number for number, text in enumerate(source) if "the peek" in text)
    generator, dataset = torch.Generator().manual_seed(0), Peeking(jpegs)
    loader = pp.DataLoader(dataset, 4, shuffle=True, generator=generator, num_workers=workers)
    before = generator_states(), frozen(generator.get_state())
    text = loader.explain()
    assert text.startswith("9 of 12 images stayed deferred.")
    assert re.search(rf"3 forced by Image\.getpixel, at {re.escape(__file__)}:{line}$", text)
    assert (generator_states(), frozen(generator.get_state())) == before
    assert hasattr(dataset, "process") == (workers == 0)


@pytest.mark.parametrize(
    ("name", "words"),
    [("webp", "left to Pillow, as a WEBP file"), ("no_images", "No image file"), ("web_dataset", "a tensor")],
)
def test_explain_says_what_else_became_of_images(jpegs, name, words):
    assert words in patterns.loader(pp.DataLoader, name, jpegs, batch_size=4).explain()


def test_images_are_deferred_however_many_fetches_have_none(photo):
    def kind(index):
        return type(Image.open(photo)).__module__ if index >= 1000 and (index < 1300 or index % 50 == 0) else None

    kinds = list(pp.DataLoader(range(2000), batch_size=None, collate_fn=kind))
    assert set(kinds[1300::50]) == {"pixelpipe.deferred.images"}
