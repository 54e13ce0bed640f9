"""The licences of the pretrained models that txst's profiles name, as their pages on the model hub state them."""

_LICENCES = {
    "facebook/dinov2-small": "Apache-2.0",
    "google/flan-t5-base": "Apache-2.0",
    "google/flan-t5-small": "Apache-2.0",
    "sentence-transformers/all-MiniLM-L6-v2": "Apache-2.0",
    "resnet18.a1_in1k": "Apache-2.0; trained on ImageNet, which has terms of its own",
    "vgg16.tv_in1k": "BSD-3-Clause; trained on ImageNet, which has terms of its own",
    "ViT-B-16-SigLIP webli": "Apache-2.0",
    "ViT-B-32-quickgelu openai": "Apache-2.0 as timm publishes it; OpenAI's own release is MIT",
}


def licence_of(name: str) -> str | None:
    """An open_clip model is named by its architecture and its tag."""
    return _LICENCES.get(name.partition("@")[0])
