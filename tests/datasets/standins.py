"""For each published dataset, a few samples in its true files and layout, with the oddities that the real one has."""

import bz2
import functools
import json
import lzma
import pickle
import zipfile

import numpy as np

from pixelpipe import datasets
from tests.datasets.making import gz, idx, mat, noise, palette_mask, picture, tar, under, voc_xml, zipped

STANDINS = {}


def standin(*names):
    """The function gives {file name: content}."""

    def register(make):
        STANDINS.update({name: functools.cache(make) for name in names})
        return make

    return register


@standin("mnist", "fashion-mnist", "kmnist")
def _mnist():
    return {
        f"{part}-{kind}-ubyte.gz": gz(idx(values))
        for part, count in (("train", 5), ("t10k", 3))
        for kind, values in (("images-idx3", noise(count, 28, 28)), ("labels-idx1", noise(count, high=10)))
    }


@standin("emnist")
def _emnist():
    members = {}
    for name, classes in {
        "balanced": 47,
        "bymerge": 47,
        "byclass": 62,
        "letters": 26,
        "digits": 10,
        "mnist": 10,
    }.items():
        labels = np.array([0, classes - 1, 3, 7, 1], np.uint8) + (name == "letters")
        members[f"emnist-{name}-mapping.txt"] = "0 48\n"
        for split, count in (("train", 5), ("test", 3)):
            members[f"emnist-{name}-{split}-images-idx3-ubyte.gz"] = gz(idx(noise(count, 28, 28)))
            members[f"emnist-{name}-{split}-labels-idx1-ubyte.gz"] = gz(idx(labels[:count]))
    return {"gzip.zip": zipped(under("gzip", members))}


@standin("qmnist")
def _qmnist():
    files = {}
    for start, count, pack, end in (
        ("qmnist-train", 5, gz, "gz"),
        ("qmnist-test", 10_003, gz, "gz"),
        ("xnist", 4, lzma.compress, "xz"),
    ):
        labels = np.hstack([noise(count, 1, high=10), noise(count, 7).astype(np.int32) * 1000])
        files[f"{start}-images-idx3-ubyte.{end}"] = pack(
            idx(noise(count, 3, 2) if count > 10 else noise(count, 28, 28))
        )
        files[f"{start}-labels-idx2-int.{end}"] = pack(idx(labels))
    return files


@standin("usps")
def _usps():
    def line(label):
        values = np.append(noise(254) / 127.5 - 1, [-1, 1])
        return f"{label} " + " ".join(f"{place}:{value:.6f}" for place, value in enumerate(values, 1)) + " \n"

    return {
        name: bz2.compress("".join(map(line, labels)).encode())
        for name, labels in (("usps.bz2", (1, 10, 4, 2, 7)), ("usps.t.bz2", (10, 1, 3)))
    }


@standin("semeion")
def _semeion():
    def line(label):
        return "".join(
            [*(f"{value:.4f} " for value in noise(256, high=2)), *(f"{int(n == label)} " for n in range(10))]
        )

    return {"semeion.data": "".join(line(label) + "\r\n" for label in (0, 9, 4, 4, 1)).encode()}


@standin("svhn")
def _svhn():
    return {
        f"{split}_32x32.mat": mat(X=noise(32, 32, 3, len(labels)), y=np.array(labels, np.uint8)[:, None])
        for split, labels in (("train", (10, 1, 9, 3, 3)), ("test", (2, 10, 5)), ("extra", (10, 4)))
    }


def _batch(count, protocol, **classes):
    labels = {field: noise(count, high=high).tolist() for field, high in classes.items()}
    return pickle.dumps({"data": noise(count, 3072), **labels, "filenames": ["a.png"] * count}, protocol)


@standin("cifar10")
def _cifar10():
    members = {f"data_batch_{number}": _batch(2, max(number, 2), labels=10) for number in (3, 1, 5, 2, 4)}
    members |= {"test_batch": _batch(3, 2, labels=10), "readme.html": "<html>"}
    members["batches.meta"] = pickle.dumps({"label_names": datasets.info("cifar10").categories})
    return {"cifar-10-python.tar.gz": gz(tar(under("cifar-10-batches-py", members)))}


@standin("cifar100")
def _cifar100():
    members = {
        split: _batch(count, 2, fine_labels=100, coarse_labels=20) for split, count in (("train", 5), ("test", 3))
    }
    members["meta"] = pickle.dumps({"fine_label_names": datasets.info("cifar100").categories})
    return {"cifar-100-python.tar.gz": gz(tar(under("cifar-100-python", members)))}


@standin("stl10")
def _stl10():
    members = {
        f"{part}_X.bin": noise(count, 3, 96, 96).tobytes()
        for part, count in (("train", 5), ("test", 3), ("unlabeled", 4))
    }
    members |= {"train_y.bin": bytes([1, 10, 4, 2, 2]), "test_y.bin": bytes([10, 1, 6])}
    members["fold_indices.txt"] = "".join(f"{(fold + 3) % 5} {fold % 5} \n" for fold in range(10))
    return {"stl10_binary.tar.gz": gz(tar(under("stl10_binary", members)))}


# The devkit's ids, which are not in the order of the WordNet ids. The last row is an inner node, and no class.
_SYNSETS = [
    (1, "n15075141", "toilet tissue, toilet paper", "", 0),
    (2, "n01443537", "goldfish, Carassius auratus", "", 0),
    (3, "n01440764", "tench, Tinca tinca", "", 0),
    (4, "n00001740", "entity", "", 3),
]


@standin("imagenet")
def _imagenet():
    train = {
        "n01440764.tar": tar({"n01440764_10.JPEG": picture(), "n01440764_9.JPEG": picture(mode="CMYK")}),
        "n01443537.tar": tar({"n01443537_2.JPEG": picture("PNG"), "n01443537_31.JPEG": picture(mode="L")}),
        "n15075141.tar": tar({"n15075141_5.JPEG": picture()}),
    }
    fields = [(name, "O") for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    devkit = {
        "meta.mat": mat(synsets=np.array(_SYNSETS, fields)),
        "ILSVRC2012_validation_ground_truth.txt": "2\n1\n3\n2\n",
    }
    return {
        "ILSVRC2012_img_train.tar": tar(train),
        "ILSVRC2012_img_val.tar": tar({f"ILSVRC2012_val_{number:08}.JPEG": picture() for number in (2, 4, 1, 3)}),
        "ILSVRC2012_img_test_v10102019.tar": tar(
            {f"test/ILSVRC2012_test_{number:08}.JPEG": picture() for number in (1, 2)}
        ),
        "ILSVRC2012_devkit_t12.tar.gz": gz(tar(under("ILSVRC2012_devkit_t12/data", devkit))),
    }


@standin("imagenette")
def _imagenette():
    def archive(top):
        members = {
            f"{split}/{wnid}/{name}.JPEG": picture()
            for split, names in (("train", ("ILSVRC2012_val_00000293", "n0_1")), ("val", ("n0_2",)))
            for wnid in ("n01440764", "n02102040", "n03888257")
            for name in names
        }
        return gz(
            tar(under(top, {**members, "noisy_imagenette.csv": "path\n", ".DS_Store": "", "train/.DS_Store": ""}))
        )

    return {f"{top}.tgz": archive(top) for top in ("imagenette2", "imagenette2-320", "imagenette2-160")}


@standin("caltech101")
def _caltech101():
    folders = {
        "Faces": "Faces_2",
        "Faces_easy": "Faces_3",
        "Motorbikes": "Motorbikes_16",
        "airplanes": "Airplanes_Side_2",
        "yin_yang": "yin_yang",
    }
    images = {f"{folder}/image_0001.jpg": picture(mode="L" if folder == "yin_yang" else "RGB") for folder in folders}
    images["BACKGROUND_Google/image_0001.jpg"] = picture()
    annotations = {
        f"{folder}/annotation_0001.mat": mat(
            box_coord=np.array([[2, 9, 3, 15]], np.uint16), obj_contour=noise(2, 3 + place, high=7) / 2
        )
        for place, folder in enumerate(folders.values())
    }
    annotations |= {"check_progress.m": "%", "FeatureDetectionQuality.mat": mat(a=1)}
    inner = {
        "101_ObjectCategories.tar.gz": gz(tar(under("101_ObjectCategories", images))),
        "Annotations.tar": tar(under("Annotations", annotations)),
        "show_annotation.m": "%",
    }
    return {"caltech-101.zip": zipped({**under("caltech-101", inner), "__MACOSX/caltech-101/._Annotations.tar": "x"})}


@standin("caltech256")
def _caltech256():
    members = {
        f"{folder}/{folder[:3]}_0001.jpg": picture() for folder in ("001.ak47", "002.american-flag", "003.backpack")
    }
    members |= {"001.ak47/001_0002.jpg": picture(mode="L"), "002.american-flag/RENAME2": "#!"}
    return {"256_ObjectCategories.tar": tar(under("256_ObjectCategories", members))}


@standin("celeba")
def _celeba():
    names = [f"{number:06}.jpg" for number in range(1, 7)]

    def table(rows, header=None):
        text = "".join(
            f"{name} {' '.join(f'{value:2}' for value in row)}\r\n" for name, row in zip(names, rows, strict=True)
        )
        return (text if header is None else f"6\r\n{header}\r\n{text}").encode()

    points = " ".join(
        f"{part}_{axis}" for part in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"
    )
    return {
        "img_align_celeba.zip": zipped({f"img_align_celeba/{name}": picture() for name in names}, zipfile.ZIP_STORED),
        "list_attr_celeba.txt": table(
            noise(6, 40, high=2).astype(int) * 2 - 1, " ".join(datasets.info("celeba").categories) + " "
        ),
        "identity_CelebA.txt": table(noise(6, 1)),
        "list_bbox_celeba.txt": table(noise(6, 4), "image_id x_1 y_1 width height"),
        "list_landmarks_align_celeba.txt": table(noise(6, 10, high=11), points),
        "list_eval_partition.txt": table([[0], [1], [0], [1], [2], [2]]),
    }


@standin("dtd")
def _dtd():
    names = [f"{kind}/{kind}_{number:04}.jpg" for kind in ("banded", "dotted", "zigzagged") for number in (2, 5, 7)]
    members = {f"images/{name}": picture() for name in names} | {"images/banded/.directory": ""}
    members["labels/labels_joint_anno.txt"] = "".join(f"{name} {name.split('/')[0]}  lined \n" for name in names)
    for fold in range(1, 11):
        for place, split in enumerate(("train", "val", "test")):
            members[f"labels/{split}{fold}.txt"] = "".join(f"{name}\n" for name in names[(place + fold) % 3 :: 3])
    return {"dtd-r1.0.1.tar.gz": gz(tar(under("dtd", members)))}


@standin("eurosat")
def _eurosat():
    kinds = ("AnnualCrop", "Industrial", "Pasture")
    return {
        "EuroSAT.zip": zipped({f"2750/{kind}/{kind}_{number}.jpg": picture() for kind in kinds for number in (2, 10)})
    }


@standin("fgvc-aircraft")
def _fgvc_aircraft():
    levels = {
        "variant": ("variants", ["F/A-18", "707-320", "Cessna 172"]),
        "family": ("families", ["Boeing 707", "F/A-18", "Cessna 172"]),
        "manufacturer": ("manufacturers", ["McDonnell Douglas", "Cessna", "Boeing"]),
    }
    splits = {"train": (4, 0), "val": (2,), "trainval": (4, 0, 2), "test": (3, 1)}
    members = {f"images/{number:07}.jpg": picture() for number in range(5)}
    for level, (plural, names) in levels.items():
        members[f"{plural}.txt"] = "".join(f"{name}\n" for name in names)
        for split, numbers in splits.items():
            members[f"images_{level}_{split}.txt"] = "".join(f"{number:07} {names[number % 3]}\n" for number in numbers)
    return {"fgvc-aircraft-2013b.tar.gz": gz(tar(under("fgvc-aircraft-2013b/data", members)))}


@standin("flowers102")
def _flowers102():
    sets = {"trnid": [5, 1], "valid": [3], "tstid": [2, 6, 4]}
    return {
        "102flowers.tgz": gz(tar({f"jpg/image_{number:05}.jpg": picture() for number in range(1, 7)})),
        "imagelabels.mat": mat(labels=np.array([77, 1, 102, 5, 5, 9], np.uint8)),
        "setid.mat": mat(**{name: np.array(numbers, np.uint16) for name, numbers in sets.items()}),
    }


@standin("food101")
def _food101():
    dishes = ("cheesecake", "cheese_plate", "apple_pie")
    members = {f"images/{dish}/{number}.jpg": picture() for dish in dishes for number in (7, 21, 100)}
    for split, numbers in (("train", (7, 100)), ("test", (21,))):
        members[f"meta/{split}.json"] = json.dumps(
            {dish: [f"{dish}/{number}" for number in numbers] for dish in dishes}
        )
    return {"food-101.tar.gz": gz(tar(under("food-101", members)))}


@standin("gtsrb")
def _gtsrb():
    def table(rows):
        header = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\r\n"
        return header + "".join(f"{name};17;11;2;1;15;9;{label}\r\n" for name, label in rows)

    train = {"Readme.txt": "GTSRB"}
    for label in range(43):
        names = ["00000_00000.ppm", "00000_00001.ppm", "00001_00000.ppm"][: 1 if label else 3]
        train |= {f"{label:05}/{name}": picture("PPM") for name in names}
        train[f"{label:05}/GT-{label:05}.csv"] = table((name, label) for name in names)
    test = {"00000.ppm": 16, "00001.ppm": 42, "00002.ppm": 0}
    images = {name: picture("PPM") for name in test} | {"GT-final_test.test.csv": "Filename\r\n"}
    return {
        "GTSRB-Training_fixed.zip": zipped(under("GTSRB/Training", train)),
        "GTSRB_Final_Test_Images.zip": zipped(under("GTSRB/Final_Test/Images", images)),
        "GTSRB_Final_Test_GT.zip": zipped({"GT-final_test.csv": table(test.items())}),
    }


@standin("oxford-iiit-pet")
def _oxford_pets():
    images = {
        "Abyssinian_5": picture("PNG", "RGBA"),
        "Abyssinian_34": picture("GIF"),
        "american_bulldog_100": picture(),
        "yorkshire_terrier_9": picture(),
        "yorkshire_terrier_10": picture(),
    }
    annotations = {f"trimaps/{name}.png": palette_mask(noise(11, 17, high=3) + 1) for name in images}
    annotations |= {
        "trimaps/._Abyssinian_5.png": "x",
        "trainval.txt": "Abyssinian_5 1 1 1\namerican_bulldog_100 2 2 1\nyorkshire_terrier_9 37 2 25\n",
        "test.txt": "yorkshire_terrier_10 37 2 25\nAbyssinian_34 1 1 1\n",
        "xmls/american_bulldog_100.xml": voc_xml(("dog", 3, 2, 9, 8)),
    }
    photos = {f"{name}.jpg": data for name, data in images.items()} | {"Abyssinian_100.mat": mat(a=1)}
    return {
        "images.tar.gz": gz(tar(under("images", photos))),
        "annotations.tar.gz": gz(tar(under("annotations", annotations))),
    }


def coco_documents(names):
    """Instances, keypoints and captions for three images of 17×11. The one with id 5 has no objects."""
    images = [
        {"id": id, "file_name": name, "height": 11, "width": 17} for id, name in zip((9, 5, 7), names, strict=True)
    ]
    categories = [{"id": 1, "name": "person"}, {"id": 90, "name": "toothbrush"}]
    outlines = [
        (9, 1, [[1.1, 1.5, 9.3, 2, 7.7, 9.9], [11, 1, 15.5, 1, 15.5, 6, 11, 6]]),
        (7, 90, [[2, 2, 14.9, 3.1, 8, 10]]),
        (9, 1, {"counts": [14, 5, 6, 5, 100, 30, 27], "size": [11, 17]}),
    ]
    instances = [
        {"id": id, "image_id": image, "category_id": label, "bbox": [1.1 + id, 1.5, 8.2, 7], "area": 20.5 + id}
        | {"iscrowd": int(isinstance(outline, dict)), "segmentation": outline}
        for id, (image, label, outline) in enumerate(outlines, 1)
    ]
    people = [
        one | {"keypoints": noise(17, 3, high=3).ravel().tolist()} for one in instances if one["category_id"] == 1
    ]
    captions = [{"id": id, "image_id": image, "caption": f"Café no. {id}"} for id, image in enumerate((9, 5, 7, 9))]
    return {
        "instances": {"images": images, "annotations": instances, "categories": categories},
        "person_keypoints": {"images": images, "annotations": people, "categories": categories[:1]},
        "captions": {"images": images, "annotations": captions},
        "image_info": {"images": images, "categories": categories},
    }


@standin("coco")
def _coco():
    files = {}
    for year in ("2017", "2014"):
        annotations = {}
        for split in ("train", "val", "test"):
            names = [f"COCO_{split}{year}_" * (year == "2014") + f"{id:012}.jpg" for id in (9, 5, 7)]
            files[f"{split}{year}.zip"] = zipped(
                {f"{split}{year}/{name}": picture() for name in names}, zipfile.ZIP_STORED
            )
            for kind, document in coco_documents(names).items():
                if (kind == "image_info") == (split == "test"):
                    annotations[f"annotations/{kind}_{split}{year}.json"] = json.dumps(document)
        test = f"annotations/image_info_test{year}.json"
        files[f"image_info_test{year}.zip"] = zipped({test: annotations.pop(test)})
        files[f"annotations_trainval{year}.zip"] = zipped(annotations)
    return files


_HAND = "<part><name>hand</name><bndbox><xmin>5</xmin><ymin>5</ymin><xmax>6</xmax><ymax>6</ymax></bndbox></part>"
_FLAGS = "<truncated>{}</truncated><difficult>{}</difficult>"


def voc_members(splits):
    """One year's folder. The first image of each split is segmented."""
    members = {}
    for split, ids in splits.items():
        members[f"ImageSets/Main/{split}.txt"] = "".join(f"{id}\n" for id in ids)
        members[f"ImageSets/Main/cat_{split}.txt"] = "".join(f"{id} -1\n" for id in ids)
        members[f"ImageSets/Segmentation/{split}.txt"] = f"{ids[0]}\n"
        members[f"SegmentationClass/{ids[0]}.png"] = palette_mask(
            np.array([0, 15, 255], np.uint8)[noise(11, 17, high=3)]
        )
        for place, id in enumerate(ids):
            objects = [
                ("person", 2, 1, 17, 11, _HAND, _FLAGS.format(1, 0)),
                ("tvmonitor", 3, 4.5, 9, 8, _FLAGS.format(0, 1)),
            ]
            members[f"JPEGImages/{id}.jpg"] = picture()
            members[f"Annotations/{id}.xml"] = voc_xml(*objects[place % 2 :])
    return members


@standin("voc")
def _voc():
    trainval = {"train": ["000012", "000005"], "val": ["000007"], "trainval": ["000005", "000007", "000012"]}
    files = {"VOCtest_06-Nov-2007.tar": tar(under("VOCdevkit/VOC2007", voc_members({"test": ["000001", "000002"]})))}
    for date in ("06-Nov-2007", "14-Jul-2008", "11-May-2009", "03-May-2010", "25-May-2011", "11-May-2012"):
        top = "TrainVal/" * date.endswith("2011") + f"VOCdevkit/VOC{date[-4:]}"
        files[f"VOCtrainval_{date}.tar"] = tar(under(top, voc_members(trainval)))
    return files
