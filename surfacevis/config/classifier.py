"""How the pipeline trains and uses the street-photo model."""

from typing import Literal

from pydantic import Field, PositiveInt

from surfacevis.config.schema import Number, Schema, Url


class Vlm(Schema):
    url: Url = "https://api.openai.com/v1"
    """The address of an OpenAI-compatible server, such as `http://localhost:11434/v1`."""
    model: str = "gpt-4o"
    """The model's name on that server. It must accept pictures."""
    api_key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the key. A local server needs none."""
    max_requests: PositiveInt = 1000
    """The most requests that one search sends, including retries."""
    workers: int = Field(4, ge=1, le=64)
    """How many requests are sent at the same time."""
    temperature: Number | None = Field(0, ge=0, le=2)
    """The sampling temperature. Use `null` for models that do not accept one."""
    max_tokens: PositiveInt | None = 200
    """The most tokens in an answer. Raise it for reasoning models. `null`: no limit."""
    detail: Literal["low", "high", "auto"] | None = "low"
    """The resolution at which the server reads pictures. Use `null` for servers that do not accept this."""
    json_schema: bool = True
    """Whether to ask the server to enforce the answer's JSON format. Answers are checked in any case."""
    timeout_s: Number = Field(300, gt=0, le=3600)
    """How many seconds to wait for one answer."""
    retry_wait_s: Number = Field(2, ge=0, le=60)
    """The seconds to wait before a failed request is repeated. The wait doubles each time."""
    price_per_million_tokens: Number | None = Field(None, ge=0)
    """The price of a million input tokens. If it is set, `--dry-run` estimates the cost."""


class Classifier(Schema):
    backbone: str = "timm/vit_small_patch14_dinov2.lvd142m"
    """The pretrained network that extracts image features: a name on Hugging Face, or a folder."""
    image_text_model: str | None = "google/siglip2-base-patch16-224"
    """The SigLIP 2 model that compares photos with the descriptions of the types, when there are few labels: a name
    on Hugging Face, or a folder. `null`: use none."""
    width: int = Field(182, ge=32, le=1024)
    """The width in pixels that the focus area is scaled to. The height is three quarters of it."""
    crop: Literal["focus", "none"] = "focus"
    """`focus`: the model sees only the focus area. `none`: it sees the whole photo, which suits close-ups."""
    fine_tune_epochs: int = Field(0, ge=0, le=1000)
    """Also train the whole backbone, for this many epochs. This is slow without a GPU."""
    tune_last_blocks: bool | None = None
    """Whether to also train the backbone's last two blocks, and keep the result if it is better. `null`: `classifier
    train` does so with 300 labels or more."""
    device: str = "auto"
    """Where models run: `auto`, `cpu`, `mps`, `cuda` or `cuda:N`."""
    min_rejections: int = Field(30, ge=5)
    """The model learns to recognise unusable photos once people have marked this many as unusable."""
    min_usable: Number = Field(0.5, ge=0, le=1)
    """The filter discards a photo whose probability of being usable is below this."""
    vlm: Vlm = Field(default_factory=Vlm)
    """The vision-language model that `find vlm` asks."""
