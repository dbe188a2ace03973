"""The Label Studio server that a workspace uses."""

from surfacevis.config.schema import Schema, Url


class LabelStudio(Schema):
    url: Url
    """The server's address. With it, `run` pushes and pulls by itself. Its token goes in label_studio_token.txt."""
