"""What the peers that run in a stock DataLoader share."""

import itertools
import random
import warnings

import torch
from torch.utils.data import DataLoader

from benchmarks import data


def settings(case):
    """On one core a worker only adds a copy. On more, a spare one can fill the gaps that the others leave."""
    return [{"workers": workers} for workers in ((0, 1) if case.cores == 1 else (case.cores, case.cores + 1))]


class Files:
    """Each file is read once, and `transform` makes each of its views."""

    def __init__(self, case, read, transform):
        self.files, self.views, self.read, self.transform = data.files(case), case.recipe.views, read, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        path, label = self.files[index]
        image = self.read(path)
        return *(self.transform(image) for _ in range(self.views)), label


class Pairs:
    """`load` makes a sample of the paths of an image and its mask."""

    def __init__(self, case, load):
        self.files, self.load = data.files(case), load

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.load(*self.files[index])


def load(case, dataset, workers, collate_fn=None):
    """One endless epoch, so that no time goes on starting workers again."""

    def order():
        indices = range(len(dataset))
        return random.sample(indices, len(indices)) if case.recipe.shuffle else indices

    warnings.filterwarnings("ignore", "This DataLoader will create")  # the spare worker is meant
    torch.set_num_threads(1)
    sampler = itertools.chain.from_iterable(iter(order, None))
    context = "fork" if workers else None
    options = {"num_workers": workers, "collate_fn": collate_fn, "multiprocessing_context": context}
    return iter(DataLoader(dataset, case.batch_size, sampler=sampler, **options))
