"""The client against the refusals of real servers, in their words."""

import pytest
from PIL import Image

from surfacevis.config.classifier import Vlm
from surfacevis.errors import TryLaterError, UserError
from surfacevis.prediction.prompt import Question
from surfacevis.prediction.vlm import Client
from tests.stand_ins.vlm import VlmServer, completion, pictures_in

GRADES = ["excellent", "good", "intermediate", "bad"]
BAD = completion('{"quality": "bad"}', tokens=4096)
TOO_LONG = {
    "llama.cpp": {"message": "request (4551 tokens) exceeds the available context size (4096 tokens)"},
    "OpenAI": {"message": "Your input is too long.", "code": "context_length_exceeded"},
    "vLLM": {"message": "At most 3 image(s) may be provided in one request."},
    "Ollama": "the input length exceeds the context length",
}


@pytest.fixture
def server():
    with VlmServer() as server:
        yield server


@pytest.fixture
def question(server, tmp_path):
    Image.new("RGB", (64, 48)).save(photo := tmp_path / "photo.jpg")
    return Question("asphalt", GRADES, dict.fromkeys(GRADES, photo), Vlm(url=server.url, model="any", retry_wait_s=0))


@pytest.fixture
def client(question, tmp_path):
    return Client(question.settings, tmp_path / "cache", budget=20)


def ask(client, question):
    return client.ask(question, question.examples["bad"])


@pytest.mark.parametrize("name", TOO_LONG)
def test_prompt_is_fitted_to_the_refusal_once_for_all_photos(server, client, question, caplog, name):
    server.answer = lambda body: BAD if len(pictures_in(body)) <= 3 else (400, {"error": TOO_LONG[name]})
    assert [ask(client, question), ask(client, question)] == ["bad", "bad"]
    assert [len(pictures_in(body)) for body in server.bodies] == [5, 4, 3, 3]
    texts = [part.get("text") for part in server.bodies[-1]["messages"][0]["content"]]
    assert {"This one is excellent:", "This one is bad:"} <= set(texts)
    assert "Continuing with 2 examples" in caplog.text
    assert client.cached(question, question.examples["bad"]) == "bad"


@pytest.mark.parametrize(
    ("reply", "error", "words"),
    [
        ((400, {"error": TOO_LONG["llama.cpp"]}), UserError, "4551 tokens"),
        ((500, {"error": {"message": "image input is not supported - hint: mmproj"}}), UserError, "hint: mmproj"),
        ((500, {"error": "model requires more system memory"}), TryLaterError, "more system memory"),
    ],
)
def test_lasting_failure_quotes_the_server(server, client, question, reply, error, words):
    server.answer = lambda body: reply
    assert ask(client, question) is None
    assert isinstance(client.stop, error) and words in str(client.stop)


def test_output_stays_limited_where_max_tokens_is_refused(server, client, question):
    said = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    server.answer = lambda body: (400, {"error": {"message": said}}) if "max_tokens" in body else BAD
    assert [ask(client, question), ask(client, question)] == ["bad", "bad"]
    assert [body.get("max_completion_tokens") for body in server.bodies] == [None, 200, 200]


def test_estimate_for_an_unknown_model_covers_what_llama_cpp_counted(question):
    assert 4551 <= question.estimated_tokens <= 1.25 * 4551
