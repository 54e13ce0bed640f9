"""Pretrained weights, from the model hub or a folder. A failure is an error, never a random start."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from txst.errors import UserError

# A repository's main branch can change. These commits are part of a stage's code hash, and so of dvc.lock.
REVISIONS = {
    "Helsinki-NLP/opus-mt-en-es": "5bc4493d463cf000c1f0b50f8d56886a392ed4ab",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/ViT-B-16-SigLIP": "41f575766f40e752fdd1383e9565b7f02388c1c4",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_base_patch32_clip_224.openai": "a6f597a30f7b82c51704746581f9a4e41421e878",
}


class HubSource(NamedTuple):
    name: str
    revision: str | None


def hub_source(name: str) -> HubSource:
    """`name` is a folder, a repository, or REPOSITORY@COMMIT."""
    if Path(name).is_dir():
        return HubSource(name, None)
    repository, _, revision = name.partition("@")
    return HubSource(repository, revision or REVISIONS.get(repository))


@contextmanager
def loading(setting: str, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(
            f'Cannot load the weights "{name}" ({setting}): {cause}\n'
            f"Check the name and the connection to the model hub, or point {setting} at a local copy."
        ) from error


def transformers_model(kind: Any, name: str, **options: Any) -> Any:
    """On a GPU, transformers would by default fetch kernels from the hub, at no fixed revision."""
    source = hub_source(name)
    return kind.from_pretrained(source.name, revision=source.revision, use_kernels=False, **options)


def timm_model(setting: str, name: str) -> nn.Module:
    import timm

    with loading(setting, name):
        if Path(name).is_dir():
            return timm.create_model(f"local-dir:{name}", pretrained=True).eval()
        source = hub_source(f"timm/{name}")
        pin = {"hf_hub_id": f"{source.name}@{source.revision}"} if source.revision else None
        return timm.create_model(name.partition("@")[0], pretrained=True, pretrained_cfg_overlay=pin).eval()


def pinned_folder(name: str) -> str:
    """For a loader that takes no revision: a folder with the pinned model, or else `name` itself."""
    from huggingface_hub import hf_hub_download

    if not (source := hub_source(name)).revision:
        return name
    hf_hub_download(source.name, "config.json", revision=source.revision)
    return str(Path(hf_hub_download(source.name, "model.safetensors", revision=source.revision)).parent)


def pin_open_clip(architecture: str, tag: str) -> str | None:
    """open_clip takes no revision, so this points the tag at the pinned file. Returns the revision."""
    from open_clip.pretrained import download_pretrained_from_hf, get_pretrained_cfg

    entry = get_pretrained_cfg(architecture, tag)
    repository, _, file = entry.get("hf_hub", "").rpartition("/")
    if revision := REVISIONS.get(repository):
        entry["file"] = download_pretrained_from_hf(repository, file or None, revision)
    return revision
