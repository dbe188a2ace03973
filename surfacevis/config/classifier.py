"""How the pipeline trains and uses the street-photo model."""

from surfacevis.config.schema import Schema


class Classifier(Schema):
    backbone: str = "timm/vit_small_patch14_dinov2.lvd142m"
    """A pretrained backbone: a name on Hugging Face, or a folder."""
