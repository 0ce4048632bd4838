import torch


def plain(samples):
    """Samples as values that == compares exactly, with their types."""
    return [
        {
            field: (value.dtype, value.shape, value.numpy().tobytes()) if torch.is_tensor(value) else value
            for field, value in sample.items()
        }
        for sample in samples
    ]
