"""The study's downloads, from a server on loopback with invented files."""

import hashlib
import io
import json
import zipfile
from types import SimpleNamespace

import pytest

from kshseek.data import origins, read_cqa
from kshseek.errors import KshseekError
from kshseek.profiles import get_data_directory, list_profiles, load_config
from tests.servers import serve_http


def zip_json(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, json.dumps(content))
    return buffer.getvalue()


SNIPPETS = {
    "1": {"question": "What is the capital of Ardel ?", "context": "Its seat is old Port Norvik.", "answer": "a guess"},
    "2": {"question": "What is a moth cap?", "context": "A moth cap is that hat.", "answer": ""},
    "3": {"question": "Who sank?", "context": "Nobody says.", "answer": ""},
}
FILES = {
    "a/SciQ.zip": zip_json("SciQ dataset-2 3/valid.json", [{"question": "q", "correct_answer": "007", "support": "s"}]),
    "b/golf-qa-labeling.csv": b"qa_id,question,answer,context\n1,Who?,NA,c\n2,When?,,c\n",
    "b/f1-qa-labeling.csv": b"qa_id,question,answer,context\n3,Where?,Imola,c\n",
    "c/wiki_test_analysis.json": json.dumps(SNIPPETS).encode(),
    "c/triviaqa-validation.jsonl": b'{"question": "What is the capital of Ardel?", "answer": ["Nor", "port norvik"]}',
    "c/trivia-dev.qa.csv": b"What is a moth cap?\t['Hat', 'moth cap']\nWho sank?\t['body']\n",
}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A mirror with the attributes `files` and `requested_paths`."""
    state = SimpleNamespace(files=dict(FILES), requested_paths=[])

    def respond(request):
        state.requested_paths.append(request.path)
        return 200, state.files[request.path.removeprefix("/")], {}

    registry_path = tmp_path / "origins.txt"
    registry_path.write_text("".join(f"{name} {hashlib.sha256(data).hexdigest()}\n" for name, data in FILES.items()))
    monkeypatch.setattr(origins, "REGISTRY_PATH", registry_path)
    monkeypatch.setattr("kshseek.profiles.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.delenv("KSHSEEK_DATA", raising=False)
    with serve_http(respond) as address:
        monkeypatch.setenv("KSHSEEK_MIRROR", address)
        yield state


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("sciq/validation.parquet", ["007"]),
        ("sports/train.parquet", ["Imola", "NA"]),
        ("trivia/train.jsonl", ["Port Norvik", "hat"]),
    ],
)
def test_download_if_missing_builds_a_file_once(mirror, name, answers):
    origins.download_if_missing(f"$KSHSEEK_DATA/{name}")
    assert read_cqa(get_data_directory() / name).answer.tolist() == answers
    mirror.requested_paths.clear()
    origins.download_if_missing(f"$KSHSEEK_DATA/{name}")
    assert not mirror.requested_paths


def test_download_if_missing_rejects_wrong_checksum(mirror):
    mirror.files["b/f1-qa-labeling.csv"] += b"4,Why?,Because,c\n"
    with pytest.raises(KshseekError, match=r"(?s)SHA256.*KSHSEEK_DATA"):
        origins.download_if_missing("$KSHSEEK_DATA/sports/train.parquet")
    assert not [path for path in get_data_directory().rglob("*") if path.is_file()]


def test_download_if_missing_skips_custom_data_directory(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("KSHSEEK_DATA", str(tmp_path))
    origins.download_if_missing("$KSHSEEK_DATA/sports/train.parquet")
    assert not mirror.requested_paths
    assert not (tmp_path / "sports").exists()


def test_builders_cover_every_file_of_the_profiles():
    names = set()
    for config in map(load_config, list_profiles()):
        for source in [*config.sources.values(), *config.get_test_sources().values()]:
            if source.path.startswith("$"):
                names.add(source.path.removeprefix("$KSHSEEK_DATA/"))
    assert len(names) == 8
    assert names <= set(origins.BUILDERS)


@pytest.mark.parametrize("name", ["financial-qa-10K/train.csv", "llm_hallucinations/train.csv", "xquad/xquad.en.json"])
def test_registry_pins_the_files_that_are_used_unchanged(real_data, name):
    assert hashlib.sha256((real_data / name).read_bytes()).hexdigest() in origins.REGISTRY_PATH.read_text()
    assert len(read_cqa(real_data / name, columns={"context": "summary"} if "llm" in name else None)) > 1000
