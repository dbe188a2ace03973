"""What a vision-language model is asked about a photo, and how its answer is read."""

import base64
import io
import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from surfacevis.annotation import guide
from surfacevis.config.classifier import Vlm
from surfacevis.errors import UserError
from surfacevis.imagery.pictures import DAMAGE
from surfacevis.prediction.focus import focus_area, focus_box
from surfacevis.tabular import column_name

UNUSABLE = "unusable"
PICTURE_SIZE = (512, 384)
_GPT_4O_TOKENS = {"low": 85, "detailed": 255}  # for one picture
_OTHER_TOKENS = 1024  # Qwen2.5-VL on Ollama takes at least this, and SmolVLM on llama.cpp about 870


@dataclass(frozen=True)
class Question:
    """The quality of a photo whose type is known, on that type's own scale."""

    surface_type: str
    grades: list[str]
    examples: dict[str, Path]
    """A labelled photo for each grade that has one."""
    settings: Vlm

    @property
    def choices(self) -> list[str]:
        return [*self.grades, UNUSABLE]

    @property
    def instructions(self) -> str:
        meanings = guide.QUALITIES.get(self.surface_type, {})
        scale = [f"- {grade}: {meanings[grade]}" if grade in meanings else f"- {grade}" for grade in self.grades]
        return "\n".join(
            [
                f"Each picture shows the ground just ahead of a camera. Its surface is {self.surface_type}.",
                "Rate the condition of that surface. These are the only grades, from best to worst:",
                *scale,
                "Weigh how deep, how wide and how frequent the defects are. Shadows, paint, leaves and wet patches "
                "are no defects. If two grades fit equally, give the worse.",
                f"Answer '{UNUSABLE}' if the picture shows no such surface, or is too dark or blurred to tell.",
                f'Reply with JSON alone: {{"quality": WORD}}, where WORD is one of {json.dumps(self.choices)}.',
            ]
        )

    @property
    def estimated_tokens(self) -> int:
        is_gpt_4o = re.fullmatch(r"gpt-4o(-[\d-]+)?", self.settings.model)
        each = _GPT_4O_TOKENS["low" if self.settings.detail == "low" else "detailed"] if is_gpt_4o else _OTHER_TOKENS
        return len(self.instructions) // 4 + (each + 10) * (len(self.examples) + 1)

    def with_at_most(self, count: int | None) -> "Question":
        """The same question with fewer examples, spread from the best grade to the worst."""
        if count is None or count >= len(self.examples):
            return self
        shown = list(self.examples.items())
        places = [round(step * (len(shown) - 1) / max(count - 1, 1)) for step in range(count)]
        return replace(self, examples=dict(shown[place] for place in places))

    def request(self, photo: Path, limit_name: str = "max_tokens") -> dict[str, Any]:
        """What all requests share comes first, where servers can cache it."""
        content = [*self._preamble, {"type": "text", "text": "Rate this one:"}, self._picture(photo)]
        schema = {
            "type": "object",
            "properties": {"quality": {"type": "string", "enum": self.choices}},
            "required": ["quality"],
            "additionalProperties": False,
        }
        answer_format = {"type": "json_schema", "json_schema": {"name": "rating", "strict": True, "schema": schema}}
        body = {
            "model": self.settings.model,
            "messages": [{"role": "user", "content": content}],
            "response_format": answer_format if self.settings.json_schema else None,
            "temperature": self.settings.temperature,
            limit_name: self.settings.max_tokens,
        }
        return {name: value for name, value in body.items() if value is not None}

    def read(self, answer: object) -> str | None:
        """The choice that the answer makes, as JSON or as one bare word. Anything else is None: nothing is guessed."""
        if not isinstance(answer, str):
            return None
        text = answer.rpartition("</think>")[2].strip().removeprefix("```json").strip("` \n")
        if found := re.fullmatch(r'\{\s*"quality"\s*:\s*"([^"]*)"\s*\}', text):
            text = found[1]
        word = column_name(text.strip("\"'.*"))
        return next((choice for choice in self.choices if column_name(choice) == word), None)

    @cached_property
    def _preamble(self) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = [{"type": "text", "text": self.instructions}]
        for grade, path in self.examples.items():
            parts += [{"type": "text", "text": f"This one is {grade}:"}, self._picture(path)]
        return parts

    def _picture(self, path: Path) -> dict[str, Any]:
        jpeg = io.BytesIO()
        try:
            with Image.open(path) as picture:
                picture.draft("RGB", (2 * PICTURE_SIZE[0], 2 * PICTURE_SIZE[1]))
                upright = ImageOps.exif_transpose(picture).convert("RGB")
                focus_area(upright, PICTURE_SIZE, focus_box(path)).save(jpeg, "JPEG", quality=88)
        except DAMAGE:
            raise UserError(f"Cannot read the picture {path}. Delete it, and it is downloaded again.") from None
        detail = {"detail": self.settings.detail} if self.settings.detail else {}
        url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        return {"type": "image_url", "image_url": {"url": url, **detail}}
