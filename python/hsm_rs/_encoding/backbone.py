"""Fetching and running timm's networks. Only this module imports torch, so it is imported late."""

import inspect
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import ThreadpoolController

from hsm_rs._encoding.network import FILES, Network

try:
    import timm
    import torch
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
except ImportError as error:
    raise ImportError(
        f"Networks need torch and timm ({error}): install hsm-rs with its extra, [deep]."
    ) from None

#: A rebuilt network's responses may differ by this share, since processors round differently.
_LARGEST_DRIFT = 0.02


class Activations(NamedTuple):
    #: Each layer's (1, C, H, W) map.
    maps: list[np.ndarray]
    #: The class token after the last of those layers, if there is one.
    token: np.ndarray | None


def _repository(name: str) -> str:
    if name.startswith("hf-hub:"):
        return name.removeprefix("hf-hub:")
    architectures = timm.list_models()
    if name not in timm.list_pretrained() and name not in architectures:
        similar = ", ".join(get_close_matches(name.split(".")[0], architectures)) or "resnet18"
        raise ValueError(f"timm has no network {name!r}. Give a folder, or a name like {similar}.")
    return str(timm.models.get_pretrained_cfg(name).hf_hub_id or f"timm/{name}")


def download(name: str) -> Path:
    """Return the folder of a network in the hub's cache, which is filled if need be."""
    repository = _repository(name)
    hub_logger = logging.getLogger("huggingface_hub")
    level = hub_logger.level
    hub_logger.setLevel(logging.ERROR)  # it would report each of its retries
    try:
        files = [Path(hf_hub_download(repository, file)) for file in FILES]
    except (EntryNotFoundError, HfHubHTTPError) as error:
        raise OSError(
            f"Cannot download {repository} ({type(error).__name__}). Check the name and the "
            f"connection, or put {' and '.join(FILES)} from https://huggingface.co/{repository} "
            "in a folder, and give that as the network."
        ) from error
    finally:
        hub_logger.setLevel(level)
    return files[0].parent


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """timm reports an unfit size or configuration by many types of error, assertions too."""
    try:
        with torch.random.fork_rng(devices=[]):  # building draws weights, though none is kept
            yield
    except MemoryError, ValueError:
        raise
    except Exception as error:
        raise ValueError(f"{what} ({type(error).__name__}: {error}).") from error


def _activations(
    module: torch.nn.Module, batch: torch.Tensor, layers: list[int] | None, has_token: bool
) -> Activations:
    options = {"return_prefix_tokens": True} if has_token else {}
    with torch.inference_mode():
        outputs = module.forward_intermediates(
            batch, indices=layers, norm=True, stop_early=True, intermediates_only=True, **options
        )
    maps = [(output[0] if has_token else output).float().cpu().numpy() for output in outputs]
    return Activations(maps, outputs[-1][1][0, 0].float().cpu().numpy() if has_token else None)


def _test_picture(size: int) -> torch.Tensor:
    channel, row, column = np.indices((3, size, size))
    return torch.tensor(np.sin(channel + row / 3 + row * column / size)[None], dtype=torch.float32)


def _responses(module: torch.nn.Module, size: int, layers: list[int]) -> list[np.ndarray]:
    maps = _activations(module, _test_picture(size), layers, has_token=False).maps
    return [layer.mean(axis=(0, 2, 3)) for layer in maps]


def _chosen_layers(wanted: Sequence[int] | None, maps: list[np.ndarray]) -> list[int]:
    """By default: the last three stages, or the blocks at 1/2, 3/4 and all of an even depth."""
    depth = len(maps)
    if wanted is None and maps[0].shape == maps[-1].shape:
        return sorted({max(depth * quarters // 4 - 1, 0) for quarters in (2, 3, 4)})
    if wanted is None:
        return list(range(depth)[-3:])
    if not all(-depth <= layer < depth for layer in wanted):
        raise ValueError(f"The network's layers are 0 to {depth - 1}, got {list(wanted)}.")
    layers = [layer % depth for layer in wanted]
    if layers != sorted(set(layers)):
        raise ValueError(f"layers must go from early to late, each once, got {list(wanted)}.")
    return layers


def read_network(folder: Path, size: int, wanted: Sequence[int] | None) -> Network:
    """Load a folder's network for images of `size`, and cut it off after the layers `wanted`."""
    with _blaming(f"{folder} holds no network of timm's that takes images of {size} pixels"):
        config = json.loads((folder / FILES[0]).read_bytes())
        inputs = config["pretrained_cfg"]
        arguments = {**(config.get("model_args") or {}), "num_classes": 0}
        if inputs.get("fixed_input_size") or "img_size" in arguments:
            arguments["img_size"] = size
        _check_architecture(config["architecture"])
        module = timm.create_model(f"local-dir:{folder}", pretrained=True, **arguments).eval()
        if not hasattr(module, "forward_intermediates"):
            raise ValueError(f"timm gives no maps of {config['architecture']}. Choose another.")
        every_layer = _activations(module, _test_picture(size), None, has_token=False).maps
        layers = _chosen_layers(wanted, every_layer)
        module.prune_intermediate_layers(layers)
        options = inspect.signature(module.forward_intermediates).parameters
        has_token = getattr(module, "cls_token", None) is not None
        return Network(
            architecture=config["architecture"],
            arguments=arguments,
            weights={name: values.numpy() for name, values in module.state_dict().items()},
            size=size,
            mean=inputs["mean"],
            deviation=inputs["std"],
            layers=layers,
            has_token=has_token and "return_prefix_tokens" in options,
            responses=_responses(module, size, layers),
        )


def _check_architecture(name: str) -> None:
    """Only timm's own code may run, so the name must not point at a hub or a folder."""
    if name not in timm.list_models():
        raise ValueError(f"This version of timm has no architecture {name!r}. Upgrade timm.")


def _rebuild(network: Network) -> torch.nn.Module:
    _check_architecture(network.architecture)
    failure = f"This version of timm builds {network.architecture} otherwise than the model's did"
    with _blaming(failure):
        # With these given, the file's own arguments cannot name anything to load.
        module = timm.models.model_entrypoint(network.architecture)(
            pretrained=False, pretrained_cfg=None, pretrained_cfg_overlay=None, **network.arguments
        )
        module.prune_intermediate_layers(network.layers)
        module.load_state_dict({name: torch.tensor(w) for name, w in network.weights.items()})
        responses = _responses(module.eval(), network.size, network.layers)
    for now, then in zip(responses, network.responses, strict=True):
        if not np.linalg.norm(now - then) <= _LARGEST_DRIFT * np.linalg.norm(then):
            raise ValueError(f"{failure}. Install the timm that trained it, or train again.")
    return module


def _device(name: str) -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    with _blaming(f'The device {name!r} cannot be used. Try "auto"'):
        return torch.empty(0, device=name).device


def _has_bfloat16() -> bool:
    """Without instructions for it, bfloat16 is emulated, and slower than float32."""
    has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())


class Backbone:
    """A network that is ready to run. Several threads may call it at once."""

    def __init__(self, network: Network, device: str, precision: str) -> None:
        self.layers = network.layers
        self.has_token = network.has_token
        self.mean = np.array(network.mean, np.float32)
        self.deviation = np.array(network.deviation, np.float32)
        self.device = _device(device)
        suits = precision == "auto" and self.device.type == "cpu" and _has_bfloat16()
        self.rounds = precision == "bfloat16" or suits
        self.module = _rebuild(network).to(self.device)
        for layer in self.module.modules():
            if isinstance(layer, torch.nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
            if self.rounds and isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.bfloat16()  # once, where autocast would for every image
        self.openmp = ThreadpoolController().select(user_api="openmp")

    def __call__(self, pixels: np.ndarray, threads: int) -> Activations:
        """Run one (H, W, 3) picture."""
        batch = torch.from_numpy((pixels - self.mean) / self.deviation)[None].permute(0, 3, 1, 2)
        torch.get_num_threads()  # a thread's first call to torch resets its limit
        # OpenMP's limit is this thread's own, where torch.set_num_threads would reach the user's.
        with (
            self.openmp.limit(limits=threads),
            torch.autocast(self.device.type, torch.bfloat16, enabled=self.rounds),
        ):
            return _activations(self.module, batch.to(self.device), self.layers, self.has_token)


#: Building takes as long as a few images, so it is kept for as long as its model is.
_BUILT: WeakKeyDictionary[Network, dict[tuple[str, str], Backbone]] = WeakKeyDictionary()


def backbone(network: Network, device: str, precision: str) -> Backbone:
    built = _BUILT.setdefault(network, {})
    if (device, precision) not in built:
        built[device, precision] = Backbone(network, device, precision)
    return built[device, precision]
