"""The datasets that come with the package, a file per family."""

from pixelpipe.datasets.builtin.caltech import Caltech101, Caltech256
from pixelpipe.datasets.builtin.celeba import Celeba
from pixelpipe.datasets.builtin.cifar import Cifar10, Cifar100
from pixelpipe.datasets.builtin.coco import Coco
from pixelpipe.datasets.builtin.digits import Semeion, Svhn, Usps
from pixelpipe.datasets.builtin.eurosat import Eurosat
from pixelpipe.datasets.builtin.food import Food101
from pixelpipe.datasets.builtin.gtsrb import Gtsrb
from pixelpipe.datasets.builtin.imagenet import Imagenet, Imagenette
from pixelpipe.datasets.builtin.mnist import Emnist, Mnist, Qmnist
from pixelpipe.datasets.builtin.oxford import Dtd, FgvcAircraft, Flowers102, OxfordPets
from pixelpipe.datasets.builtin.shapes import Shapes
from pixelpipe.datasets.builtin.stl10 import Stl10
from pixelpipe.datasets.builtin.voc import Voc

BUILTIN = (
    Caltech101("caltech101"),
    Caltech256("caltech256"),
    Celeba("celeba"),
    Cifar10("cifar10"),
    Cifar100("cifar100"),
    Coco("coco"),
    Dtd("dtd"),
    Emnist("emnist"),
    Eurosat("eurosat"),
    FgvcAircraft("fgvc-aircraft"),
    Flowers102("flowers102"),
    Food101("food101"),
    Gtsrb("gtsrb"),
    Imagenet("imagenet"),
    Imagenette("imagenette"),
    Mnist("fashion-mnist"),
    Mnist("kmnist"),
    Mnist("mnist"),
    OxfordPets("oxford-iiit-pet"),
    Qmnist("qmnist"),
    Semeion("semeion"),
    Shapes(),
    Stl10("stl10"),
    Svhn("svhn"),
    Usps("usps"),
    Voc("voc"),
)
