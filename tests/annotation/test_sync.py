"""Against a real Label Studio. Every annotation here is scripted."""

import json
import shutil
import socket
import stat

import pytest

from surfacevis.annotation import projects
from surfacevis.annotation.client import TOKEN_FILE, Client, check
from surfacevis.annotation.sync import Exchange, remove_withdrawn_tasks, sync
from surfacevis.errors import TryLaterError, UserError
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.runner.fingerprints import digest
from tests.annotation.world import World
from tests.imagery.world import save_photo
from tests.label_studio import annotate, ticked


@pytest.fixture(autouse=True)
def no_token_of_the_developer(monkeypatch):
    monkeypatch.delenv("LABEL_STUDIO_TOKEN", raising=False)


def elsewhere(root, server, name, token=None, **settings):
    """A workspace whose photos the server cannot read."""
    world = World(root, {name: {"seed": 1}}, **{"annotators": 1, "label_studio": {"url": server.url}} | settings)
    (root / TOKEN_FILE).write_text(f"Token {token or server.token}\r\n")
    return world


def assert_photos_display(server, world, tasks):
    for task in tasks:
        shown = server.admin.send("GET", task["data"]["image"]).content
        assert shown == (world.root / "photos" / f"{task['data']['image_id']}.jpg").read_bytes()


def test_push_three_annotators_pull_and_step_7(label_studio, cli):
    world = World(label_studio.root)
    world.hand_out(["agreed", "outvoted", "tied"], "c0", inter_rater=True)
    world.hand_out(world.photos(["9007199254740993", "x", "y"], "sett", "bad"), "c1")
    command = ("-C", world.root, "labelstudio")
    assert cli(*command, "push", "--version", "pool").stdout.count("Pushed 4 tasks") == 3
    assert "every open task" in cli(*command, "push", "--version", "pool").stdout

    votes = {
        "agreed": ["sett/bad"] * 3,
        "outvoted": ["concrete/good", "asphalt/good", "asphalt/good"],
        "tied": ["sett/bad", "sett/good", None],
    }
    made = label_studio.projects("pool ")
    for number in range(3):
        user = label_studio.sign_up(f"scripted{number}@example.org")
        project = made[f"pool annotator{number + 1}"]
        assert user.get(f"/api/projects/{project}/next")["predictions"] == []
        tasks = label_studio.tasks(project)
        assert len(tasks) == 4
        assert all("/local-files/" in task["data"]["image"] for task in tasks)
        assert_photos_display(label_studio, world, tasks)
        for task in tasks[:3]:
            annotate(user, task, votes[task["data"]["image_id"]][number])
        (shown,) = user.get(f"/api/projects/{project}/next")["predictions"]
        assert [result["value"]["choices"] for result in shown["result"]] == [["sett"], ["bad"]]
        annotate(user, tasks[3], "sett/good")

    pulled = cli(*command, "pull", "--version", "pool").stdout
    assert "Pulled 12 new answers" in pulled
    assert "annotator1: 4 answers, 3 s per photo" in pulled and "@" not in pulled
    assert world.folders() == [
        "asphalt/good/outvoted.jpg",
        "revise/tied.jpg",
        "sett/bad/agreed.jpg",
        *(f"sett/good/{photo}.jpg" for photo in ("9007199254740993", "x", "y")),
    ]
    assert cli(*command, "push", "--version", "pool").stdout.count("Pushed 1 task for") == 1
    assert label_studio.projects("pool ") == made
    (revision,) = (task for project in made.values() for task in label_studio.tasks(project)[4:])
    annotate(user, revision, "sett/intermediate")
    assert "Waiting" not in cli(*command, "pull", "--version", "pool").stdout
    assert world.labels()["tied"] == "sett/intermediate"


def test_a_server_on_another_disk_gets_the_photos_and_a_cut_push_resumes(label_studio, tmp_path, monkeypatch):
    world = elsewhere(tmp_path, label_studio, "far")
    world.hand_out(["1", "2", "3", "Größe 4", "5"], version="far")
    monkeypatch.setattr(projects, "UPLOADS_PER_REQUEST", 2)
    post = Client.post

    def lose_the_reply(client, path, **options):
        reply = post(client, path, **options)
        if path.endswith("/import") and "json" in options:
            raise TryLaterError("cut off")
        return reply

    with monkeypatch.context() as patch, pytest.raises(TryLaterError):
        patch.setattr(Client, "post", lose_the_reply)
        sync(world.workspace, "far")
    (project,) = label_studio.projects("far ").values()
    assert len(label_studio.tasks(project)) == 2
    sync(world.workspace, "far")
    shutil.rmtree(world.workspace.data)
    sync(world.workspace, "far")
    assert list(label_studio.projects("far ").values()) == [project]
    tasks = label_studio.tasks(project)
    assert [task["data"]["image_id"] for task in tasks] == world.batches("far")[0].lists["annotator1"]
    assert_photos_display(label_studio, world, tasks)


def test_an_edit_is_pulled_and_a_deleted_project_loses_nothing(label_studio, tmp_path):
    world = elsewhere(tmp_path, label_studio, "edits")
    world.hand_out("abc", version="edits")
    assert not sync(world.workspace, "edits")
    (project,) = label_studio.projects("edits ").values()
    first, second, third = label_studio.tasks(project)
    one, other = (
        annotate(label_studio.admin, task, label) for task, label in ((second, "sett/bad"), (first, "sett/good"))
    )
    assert sync(world.workspace, "edits")
    assert not sync(world.workspace, "edits")
    label_studio.admin.send("PATCH", f"/api/annotations/{one['id']}", json={"result": other["result"]})
    assert sync(world.workspace, "edits")
    label_studio.admin.send("DELETE", f"/api/projects/{project}")
    sync(world.workspace, "edits")
    (again,) = label_studio.projects("edits ").values()
    assert [task["data"]["image_id"] for task in label_studio.tasks(again)] == [third["data"]["image_id"]]
    assert list(world.labels("edits").values()) == ["sett/good", "sett/good"]


def test_a_rewritten_description_a_lost_file_and_a_deleted_task_lose_nothing(label_studio, tmp_path, cli):
    world = elsewhere(tmp_path, label_studio, "mishaps")
    world.hand_out("ab", version="mishaps")
    sync(world.workspace, "mishaps")
    (project,) = label_studio.projects("mishaps ").values()
    answered, deleted = label_studio.tasks(project)
    annotate(label_studio.admin, answered, "sett/bad")
    assert label_studio.admin.send("PATCH", f"/api/projects/{project}", json={"description": "For Ada"}).ok
    assert sync(world.workspace, "mishaps")
    shutil.rmtree(tmp_path / "annotations/mishaps/pulled")
    assert sync(world.workspace, "mishaps")
    assert label_studio.admin.send("DELETE", f"/api/tasks/{deleted['id']}").ok
    command = ("-C", tmp_path, "labelstudio")
    assert "Pushed 1 task for" in cli(*command, "push", "--version", "mishaps").output
    assert list(label_studio.projects("mishaps ").values()) == [project]
    annotate(label_studio.admin, label_studio.tasks(project)[1], "sett/bad")
    assert "No task was open" in cli(*command, "close", "--version", "mishaps").output
    assert world.labels("mishaps") == {"a": "sett/bad", "b": "sett/bad"}


def submit(page):
    with page.expect_response(lambda reply: reply.request.method == "POST" and "/annotations" in reply.url):
        page.keyboard.press("Control+Enter")


def assert_refused(page, message):
    page.keyboard.press("Control+Enter")
    page.get_by_text(message).wait_for()
    page.get_by_role("button", name="OK").click()
    page.get_by_text(message).wait_for(state="hidden")


def test_the_page_shows_photo_pre_label_and_guide_and_needs_a_whole_answer(label_studio, tmp_path, browser):
    descriptions = {"sett": "Kopfsteinpflaster <b> & $image", "sett/bad": "Lücken\nüber 2 cm"}
    world = elsewhere(tmp_path, label_studio, "keys", classes={"descriptions": descriptions})
    world.hand_out("x", version="keys")
    world.correct("x,sett,bad", version="keys")
    world.step7("keys")
    world.hand_out("ab", "c1", version="keys")
    sync(world.workspace, "keys")
    (project,) = label_studio.projects("keys ").values()
    with label_studio.labelling_page(browser, project) as page:
        assert ticked(page) == ["asphalt", "good"]
        page.get_by_text("sett: Kopfsteinpflaster <b> & $\N{WORD JOINER}image").click()
        page.get_by_text("über 2 cm").wait_for()
        page.locator(".example").wait_for(state="visible")
        address = page.locator(".example").evaluate("box => getComputedStyle(box).backgroundImage").split('"')[1]
        assert page.request.get(address).body() == (tmp_path / "photos/x.jpg").read_bytes()
        page.keyboard.press("4")
        page.keyboard.press("w")
        assert_refused(page, "Surface quality: choose one")
        page.keyboard.press("r")
        submit(page)
        page.wait_for_function("() => document.querySelector('.fields input:checked')?.name == 'asphalt'")
        page.keyboard.press("w")
        page.keyboard.press("6")
        submit(page)
    sync(world.workspace, "keys")
    assert sorted(world.labels("keys").values()) == ["no_street", "sett/bad", "sett/bad"]

    PhotoLedger(world.workspace).add("withdrawal", ids=["x"], creators=[], creator_ids=[])
    sync(world.workspace, "keys")
    assert label_studio.admin.send("GET", address.removeprefix(label_studio.url)).status_code != 200
    assert "background-image" not in label_studio.admin.get(f"/api/projects/{project}")["label_config"]


def test_the_test_form_needs_the_pair_in_focus_alone(label_studio, tmp_path, browser):
    world = World(tmp_path, {"cities": {"kind": "test"}}, annotators=1, label_studio={"url": label_studio.url})
    (tmp_path / TOKEN_FILE).write_text(label_studio.token)
    world.hand_out("a", version="cities", prelabels=False)
    sync(world.workspace, "cities")
    with label_studio.labelling_page(browser, *label_studio.projects("cities ").values()) as page:
        page.keyboard.press("s")
        page.keyboard.press("Shift+4")
        assert_refused(page, "Cycleway: quality: choose one")
        page.keyboard.press("Shift+r")
        submit(page)
    sync(world.workspace, "cities")
    assert world.labels("cities") == {"a": "sett/bad"}


def photos_in(server, project):
    return sorted(task["data"]["image_id"] for task in server.tasks(project))


def test_a_persons_project_follows_their_open_tasks_and_keeps_every_answer(label_studio, tmp_path):
    world, admin = elsewhere(tmp_path, label_studio, "team", annotators=["ana", "ben"]), label_studio.admin
    world.hand_out("abcdef", version="team")
    sync(world.workspace, "team")
    made = label_studio.projects("team ")
    done, late, untouched = label_studio.tasks(made["team ben"])
    annotate(admin, done, "sett/bad")
    sync(world.workspace, "team")
    world.set(annotators=["ana"], classes={"descriptions": {"sett": "Pflaster"}})
    edited = admin.get(f"/api/projects/{made['team ben']}")["label_config"].replace("How to label", "Für Ben")
    admin.patch(f"/api/projects/{made['team ben']}", json={"label_config": edited})
    world.step7("team")
    annotate(admin, late, "sett/good")  # after the last pull, so that only the server knows of it
    pushed = {one.annotator: one[2:] for one in Exchange(world.workspace, "team").push()}
    assert pushed == {"ana": (2, 0), "ben": (0, 1)}
    assert [task["id"] for task in label_studio.tasks(made["team ben"])] == [done["id"], late["id"]]
    forms = {name: admin.get(f"/api/projects/{project}")["label_config"] for name, project in made.items()}
    assert "Pflaster" in forms["team ana"] and forms["team ben"] == edited

    assert sync(world.workspace, "team")
    assert sorted(world.labels("team").values()) == ["sett/bad", "sett/good"]
    sync(world.workspace, "team")
    own = world.batches("team")[0].lists["ana"]
    assert photos_in(label_studio, made["team ana"]) == sorted([*own, untouched["data"]["image_id"]])
    assert label_studio.projects("team ") == made


def test_a_project_of_the_first_release_goes_on_working(label_studio, tmp_path):
    world, admin = elsewhere(tmp_path, label_studio, "former"), label_studio.admin
    folder = world.hand_out("ab", version="former")
    (batch,) = world.batches("former")
    # The mark and the title are as that release made them.
    photos = batch.lists["annotator1"]
    mark = digest(["former", batch.entry.path.name, batch.entry.details["at"], "annotator1", photos])
    project = {"title": "former c0 #1 annotator1", "description": f"Keep this mark: surfacevis-{mark}"}
    old = admin.post("/api/projects", json=project | {"label_config": (folder / "config.xml").read_text()})["id"]
    admin.post(f"/api/projects/{old}/import", json=batch.tasks("annotator1")[:1])
    annotate(admin, label_studio.tasks(old)[0], "sett/bad")
    world.hand_out("c", "c1", version="former")
    assert sync(world.workspace, "former")
    made = label_studio.projects("former ")
    assert {title: photos_in(label_studio, project) for title, project in made.items()} == {
        "former c0 #1 annotator1": ["a", "b"],
        "former annotator1": ["c"],
    }
    assert world.labels("former") == {photos[0]: "sett/bad"}


def test_run_pushes_and_pulls_by_itself(label_studio, tmp_path, cli):
    for number in range(2):
        save_photo(tmp_path / f"camera/{number}.jpg", 8.7, 49.4 + number / 1000, seed=number)
    settings = {
        "annotators": 1,
        "imagery": {"source": "folder", "path": "camera"},
        "label_studio": {"url": label_studio.url},
    }
    world = World(tmp_path, {"cron": {"matching": None}}, **settings)
    (tmp_path / TOKEN_FILE).write_text(label_studio.token)
    assert "Waiting for 2 answers" in cli("-C", tmp_path, "run", "--version", "cron").stdout
    (project,) = label_studio.projects("cron ").values()
    for task in label_studio.tasks(project):
        annotate(label_studio.admin, task, "sett/bad")
    assert "up to date" in cli("-C", tmp_path, "run", "--version", "cron").stdout
    assert [name.rpartition("/")[0] for name in world.folders("cron")] == ["sett/bad"] * 2


def test_a_personal_token_is_exchanged_again_when_access_ends(label_studio, tmp_path):
    token = label_studio.sign_up("personal@example.org").post("/api/token/")["token"]
    assert "personal@example.org" in check(elsewhere(tmp_path, label_studio, "unused", token).workspace)
    client = Client(label_studio.url, token)
    client._authorization = "Bearer expired"
    assert client.get("/api/current-user/whoami")["email"] == "personal@example.org"


@pytest.mark.parametrize("token", ["0" * 40, "eyJhbGciOi.eyJ0b2tlbl90eXBl.c2lnbmF0dXJl"])
def test_a_refused_token_is_the_users_to_mend_and_is_not_shown(label_studio, tmp_path, token):
    with pytest.raises(UserError, match="refused the token") as refusal:
        check(elsewhere(tmp_path, label_studio, "unused", token).workspace)
    assert token not in str(refusal.value)


def test_custom_classes_make_a_form_that_label_studio_accepts(label_studio, tmp_path):
    classes = {"qualities": ["ok", "poor"], "types": {f"type{number}": ["ok", "poor"] for number in range(12)}}
    world = World(
        tmp_path, {"own": {"kind": "test"}}, classes=classes, annotators=1, label_studio={"url": label_studio.url}
    )
    (tmp_path / TOKEN_FILE).write_text(label_studio.token)
    world.hand_out("a", version="own")
    sync(world.workspace, "own")
    (project,) = label_studio.projects("own ").values()
    annotate(label_studio.admin, label_studio.tasks(project)[0], "type11/poor")
    sync(world.workspace, "own")
    assert world.labels("own") == {"a": "type11/poor"}


def test_start_keeps_its_secrets_private_and_refuses_a_taken_port(label_studio, cli):
    login = label_studio.root / "label-studio" / "login.json"
    assert stat.S_IMODE(login.stat().st_mode) == 0o600
    log = (label_studio.root / "server.log").read_text()
    assert not any(json.loads(login.read_text())[secret] in log for secret in ("password", "token"))
    assert "is taken" in cli("-C", label_studio.root, "labelstudio", "start", exit_code=2).output


def test_a_missing_server_token_or_program_gets_one_message(tmp_path, cli, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        world = World(tmp_path, label_studio={"url": f"http://127.0.0.1:{silent.getsockname()[1]}"})
        push = ("-C", tmp_path, "labelstudio", "push", "--version", "pool")
        assert "no batches yet" in cli(*push, exit_code=2).output
        world.hand_out("a")
        assert TOKEN_FILE in cli(*push, exit_code=2).output
        (tmp_path / TOKEN_FILE).write_text("0" * 40)
        assert "Cannot reach Label Studio" in cli(*push, exit_code=75).output
    monkeypatch.setenv("SURFACEVIS_LABEL_STUDIO", str(tmp_path / "absent"))
    assert "pip install label-studio" in cli("-C", tmp_path, "labelstudio", "start", exit_code=2).output


def test_an_answer_deleted_on_the_server_stops_counting_only_while_its_task_exists(label_studio, tmp_path, cli):
    world, admin = elsewhere(tmp_path, label_studio, "regrets"), label_studio.admin
    world.hand_out("abcd", version="regrets")
    sync(world.workspace, "regrets")
    (project,) = label_studio.projects("regrets ").values()
    tasks = {task["data"]["image_id"]: task for task in label_studio.tasks(project)}
    answers = {photo: annotate(admin, task, "sett/bad") for photo, task in tasks.items()}
    pull = ("-C", tmp_path, "labelstudio", "pull", "--version", "regrets")
    cli(*pull)
    assert admin.send("DELETE", f"/api/annotations/{answers['a']['id']}").ok
    in_the_list = {"selectedItems": {"all": False, "included": [tasks["b"]["id"]]}}
    admin.post("/api/dm/actions", params={"id": "delete_tasks_annotations", "project": project}, json=in_the_list)
    assert admin.send("DELETE", f"/api/tasks/{tasks['c']['id']}").ok
    assert "2 earlier answers deleted" in cli(*pull).output
    assert not sync(world.workspace, "regrets")
    assert (set(world.labels("regrets")), world.open_tasks(version="regrets")) == ({"c", "d"}, 2)

    annotate(admin, tasks["a"], "sett/good")
    cli(*pull)
    shutil.rmtree(tmp_path / "annotations/regrets/pulled")
    assert admin.send("DELETE", f"/api/annotations/{answers['d']['id']}").ok
    cli(*pull)
    shutil.rmtree(world.workspace.data)
    assert world.labels("regrets") == {"a": "sett/good", "c": "sett/bad"}

    cli("-C", tmp_path, "labels", "retract", "c", "--version", "regrets")
    sync(world.workspace, "regrets")
    assert {task["data"]["image_id"] for task in label_studio.tasks(project)} == set("abcd")


def test_a_withdrawn_photo_leaves_the_server_and_is_not_waited_for(label_studio, tmp_path):
    world, admin = elsewhere(tmp_path, label_studio, "private"), label_studio.admin
    world.hand_out("abc", version="private")
    sync(world.workspace, "private")
    (project,) = label_studio.projects("private ").values()
    tasks = {task["data"]["image_id"]: task for task in label_studio.tasks(project)}
    annotate(admin, tasks["a"], "sett/bad")
    sync(world.workspace, "private")
    PhotoLedger(world.workspace).add("withdrawal", ids=["a", "b"], creators=[], creator_ids=[])
    assert remove_withdrawn_tasks(world.workspace) == 2
    assert [upload["file"][-5:] for upload in admin.get(f"/api/projects/{project}/file-uploads", all="true")] == [
        "c.jpg"
    ]
    shutil.rmtree(world.workspace.data)
    sync(world.workspace, "private")
    assert [task["id"] for task in label_studio.tasks(project)] == [tasks["c"]["id"]]
    assert (world.labels("private"), world.open_tasks(version="private")) == ({}, 1)
    assert world.step7("private").notes == ["No longer counting 1 answer: 1 about a withdrawn photo."]
