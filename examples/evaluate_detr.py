"""Evaluates facebook/detr-resnet-50 on a COCO file, with pycocotools.

`record=True` gives each sample `to_original`, which takes the predicted boxes back to the pixels of its file. With
--compare, the same model is also evaluated through its own image processor.
"""

import argparse
import contextlib
import io

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, AutoModelForObjectDetection

import pixelpipe as pp
from pixelpipe import transforms as T


def records(image_id, boxes, scores, labels):
    boxes = T.functional.convert_bounding_box_format(boxes, "XYXY", "XYWH")
    rows = zip(boxes.tolist(), scores.tolist(), labels.tolist(), strict=True)
    return [{"image_id": image_id, "bbox": box, "score": score, "category_id": label} for box, score, label in rows]


def through_pixelpipe(model, processor, images, annotations, batch_size):
    pipe = pp.coco(images, annotations).select("image", "image_id").transform(T.convert(processor), record=True)
    for batch in pp.Loader(pipe, batch_size, collate_fn=pp.collate_padded):
        output = model(batch["image"], batch["pixel_mask"])
        scores, labels = output.logits.softmax(-1)[..., :-1].max(-1)
        for row, mask in enumerate(batch["pixel_mask"]):
            # DETR's boxes are fractions of the image without its padding.
            size = torch.stack([mask[0].sum(), mask[:, 0].sum()])
            corners = T.functional.convert_bounding_box_format(output.pred_boxes[row], "CXCYWH", "XYXY").view(-1, 2)
            matrix = batch["to_original"][row].float()
            boxes = (corners * size @ matrix[:2, :2].T + matrix[:2, 2]).view(-1, 4)
            yield from records(int(batch["image_id"][row]), boxes, scores[row], labels[row])


def through_its_processor(model, processor, images, truth):
    for entry in truth.dataset["images"]:
        image = Image.open(f"{images}/{entry['file_name']}").convert("RGB")
        output = model(**processor(image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(output, 0, [image.size[::-1]])
        yield from records(entry["id"], found["boxes"], found["scores"], found["labels"])


def average_precision(truth, found):
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(truth, truth.loadRes(list(found)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


@torch.inference_mode()
def main(options):
    model, truth = AutoModelForObjectDetection.from_pretrained(options.model).eval(), COCO(options.annotations)
    truth.dataset.setdefault("info", {})  # which loadRes copies
    processor = AutoImageProcessor.from_pretrained(options.model)
    ours = through_pixelpipe(model, processor, options.images, options.annotations, options.batch_size)
    print(f"AP through pixelpipe: {average_precision(truth, ours):.4f}")
    if options.compare:
        theirs = through_its_processor(model, processor, options.images, truth)
        print(f"AP through its own processor: {average_precision(truth, theirs):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", help="a folder of images")
    parser.add_argument("annotations", help="their COCO JSON file")
    parser.add_argument(
        "--model", default="facebook/detr-resnet-50", help="a name on the Hugging Face Hub, or a folder"
    )
    parser.add_argument("--batch-size", type=int, default=1, help="above 1, padding changes the results slightly")
    parser.add_argument("--compare", action="store_true")
    main(parser.parse_args())
