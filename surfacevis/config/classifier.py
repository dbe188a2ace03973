"""How the pipeline trains and uses the street-photo model."""

from typing import Literal

from pydantic import Field, PositiveInt

from surfacevis.config.schema import Number, Schema, Url


class Vlm(Schema):
    url: Url = "https://api.openai.com/v1"
    """The base address of an OpenAI-compatible server, such as `http://localhost:11434/v1`."""
    model: str = "gpt-4o"
    """The model's name on that server. It must accept pictures."""
    api_key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the key. A local server needs none."""
    max_requests: PositiveInt = 1000
    """The most requests that one search sends, repeats included."""
    workers: int = Field(4, ge=1, le=64)
    """How many requests are under way at once."""
    temperature: Number | None = Field(0, ge=0, le=2)
    """`null` leaves it out, for models that refuse it."""
    max_tokens: PositiveInt | None = 200
    """The limit on an answer's length. Raise it for models that think before they answer. `null` sets no limit."""
    detail: Literal["low", "high", "auto"] | None = "low"
    """How closely the server looks at pictures. `null` leaves it out, for servers that refuse it."""
    json_schema: bool = True
    """Whether the server is asked to enforce the answer's form. Answers are validated here either way."""
    timeout_s: Number = Field(300, gt=0, le=3600)
    """How long to wait for one answer."""
    retry_wait_s: Number = Field(2, ge=0, le=60)
    """The pause before a failed request is repeated. It doubles each time."""
    price_per_million_tokens: Number | None = Field(None, ge=0)
    """The price of input tokens, to put a sum on the estimate."""


class Classifier(Schema):
    backbone: str = "timm/vit_small_patch14_dinov2.lvd142m"
    """A pretrained backbone: a name on Hugging Face, or a folder."""
    image_text_model: str | None = "google/siglip2-base-patch16-224"
    """Reads the types' descriptions where labels are few: a SigLIP 2 on Hugging Face, or a folder. `null`: none."""
    width: int = Field(182, ge=32, le=1024)
    """The width in pixels that the focus area is scaled to. The height is three quarters of it."""
    crop: Literal["focus", "none"] = "focus"
    """`focus`: the model sees the middle half of the lower half. `none`: all of it, for close-ups."""
    fine_tune_epochs: int = Field(0, ge=0, le=1000)
    """Also train the backbone, for this many epochs. It wants a GPU."""
    tune_last_blocks: bool | None = None
    """Try tuning the last two blocks, and keep that if it wins. `null`: `classifier train` tries from 300 labels."""
    device: str = "auto"
    """`auto`, `cpu`, `mps`, `cuda` or `cuda:N`."""
    min_rejections: int = Field(30, ge=5)
    """The model judges whether a photo is usable once people have rejected this many."""
    min_usable: Number = Field(0.5, ge=0, le=1)
    """The filter discards a photo whose probability of being usable is below this."""
    vlm: Vlm = Field(default_factory=Vlm)
    """The vision-language server of `find vlm`."""
