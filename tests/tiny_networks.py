"""Networks with random weights, small enough for tests."""

import json

import timm
import torch
from safetensors.torch import save_file

TINY = {
    "transformer": (
        "vit_tiny_patch16_224",
        {"img_size": 32, "patch_size": 8, "embed_dim": 12, "depth": 4, "num_heads": 2},
    ),
    "convolutional": ("convnext_atto", {"depths": [1, 1, 1, 1], "dims": [6, 8, 10, 12]}),
}
#: Not the usual ones, so that a test fails if the network's own are ignored.
MEAN, DEVIATION = [0.6, 0.5, 0.3], [0.2, 0.4, 0.3]


def write_network(folder, kind):
    """Write a network as timm's folders have it, and return it."""
    architecture, arguments = TINY[kind]
    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=0, **arguments).eval()
    with torch.no_grad():
        for weights in network.parameters():  # as drawn, its blocks would change next to nothing
            weights += 0.1 * torch.randn_like(weights)
    config = {
        "architecture": architecture,
        "model_args": arguments,
        "pretrained_cfg": {"mean": MEAN, "std": DEVIATION, "num_classes": 0},
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")
    return network
