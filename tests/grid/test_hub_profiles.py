"""The profiles that name Hub repositories, against a Hub on loopback with invented rows and tiny random models.

They run in subprocesses, because the libraries read the Hub's address and offline mode when they are imported.
"""

import json
import os
import subprocess
import sys

import yaml

from kshseek.config import ENCODER
from kshseek.data.corpus import build_corpus
from kshseek.profiles import load_config
from tests.conftest import ROOT
from tests.servers import Hub, serve_http

# Prints a summary of each profile, with the answers of one run of the first.
SCRIPT = """
import json, sys, datasets
from kshseek.grid.inputs import Inputs
from kshseek.grid.recording import Grid
from kshseek.profiles import load_config

datasets.config.USE_PARQUET_EXPORT = False  # that would contact a second service
overrides = {"seeds": [0], "mixes": "ends", "controls": [], "test.rows": 4, "unrelated.rows": 3, "prune.budget": 0.2}
overrides |= {"lemmatizer": "simplemma", "protected_rows": 8, "foreign_rows": 4, "generate.max_new_tokens": 2}
summaries = {}
for profile in sys.argv[1:]:
    grid = Grid(Inputs(load_config(profile, overrides)))
    summaries[profile] = {
        "sources": {name: len(rows) for name, rows in grid.inputs.sources.items()},
        "tests": {name: rows.index.tolist() for name, rows in grid.inputs.tests.items()},
        "keys": [grid.get_cache_key(run.name) for run in grid.runs],
    }
    if len(summaries) == 1:
        [(_, record)] = grid.record_runs(grid.runs[:1])
        summaries[profile]["answers"] = record.rows.generated.tolist()
print(json.dumps(summaries))
"""


def test_profiles_run_from_the_hub_and_then_offline(model_directory, encoder_directory, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "KSHSEEK_"))}
    environment |= {"PYTHONPATH": str(ROOT), "HF_HOME": str(tmp_path / "cache"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    environment["HF_HUB_ETAG_TIMEOUT"] = "1500000000"  # some mirrors set this, and it crashed a release of httpx2

    def run_profiles(respond, profiles, **variables):
        with serve_http(respond) as address:
            variables |= {"HF_ENDPOINT": address}
            command = [sys.executable, "-c", SCRIPT, *profiles]
            process = subprocess.run(command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr[-3000:]
        return json.loads(process.stdout.splitlines()[-1])

    online = run_profiles(create_hub(model_directory, encoder_directory), ["laptop", "gpu", "paper"])
    for profile, model_count in {"laptop": 3, "gpu": 3, "paper": 7}.items():
        assert online[profile]["sources"] == {"sciq": 30, "finance": 25, "trivia": 20, "sports": 15}
        assert len(online[profile]["keys"]) == 3 * model_count
        assert set(online[profile]["tests"]["unrelated"]) <= {0, 2, 4, 6, 8}
        assert 174 in online[profile]["tests"]["related"]

    offline = run_profiles(lambda request: (503, {}, {}), ["laptop"], HF_HUB_OFFLINE="1", KSHSEEK_STORE="empty store")
    assert offline["laptop"] == online["laptop"]


def create_hub(model_directory, encoder_directory):
    """Return a Hub with each repository that the paper's profile names, in its real layout."""
    hub = Hub()
    paper = load_config("paper")
    for entry in (*paper.models.values(), *load_config("laptop").models.values()):
        hub.commit(entry.name, read_model_files(model_directory), entry.revision)
    hub.commit(ENCODER, read_model_files(encoder_directory), paper.encoder.partition("@")[2])

    parts = build_corpus().parts
    train = convert_to_sciq(parts["science"][:30])
    test = convert_to_sciq(parts["related"][:180])
    hub.commit("datasets/allenai/sciq", create_parquet_files(train=train, test=test), paper.test.revision)
    hub.commit("datasets/allenai/sciq", create_parquet_files(train=train[:9]))  # later than the pinned commit

    finance = parts["finance"][:25].assign(ticker="NA", filing="2023_10K")
    hub.commit("datasets/virattt/financial-qa-10K", create_parquet_files(train=finance))
    trivia = parts["trivia"]
    hub.commit("datasets/tilyupo/trivia_cqa", create_parquet_files(train=trivia[:20], validation=trivia[20:23]))
    hub.commit("datasets/PedroCJardim/QASports", create_sports_files(parts["sports"][:15]))

    unrelated = parts["unrelated"][:10].rename(columns={"context": "summary"})
    unrelated = unrelated.assign(is_hallucination=[0, 1] * 5, line_id=range(10))
    hub.commit("datasets/C0uchP0tat0/llm_hallucinations", {"train.csv": unrelated.to_csv(index=False).encode()})
    return hub


def read_model_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def convert_to_sciq(rows):
    rows = rows.rename(columns={"context": "support", "answer": "correct_answer"})
    return rows.assign(distractor1="x", distractor2="y", distractor3="z")


def create_sports_files(rows):
    """The answers are Python dicts, one of which has no text, and one context is missing."""
    rows = rows.assign(answer=[str({"text": text, "offset": [3, 4]}) for text in ["", *rows.answer[1:]]])
    configs = {}
    files = {}
    for sport in ("soccer", "basketball"):
        configs[sport] = {split: f"{split}-{sport}.csv" for split in ("train", "test")}
        files |= dict.fromkeys(configs[sport].values(), rows[:2].to_csv(index=False).encode())
    files["train-basketball.csv"] = rows.assign(context=[None, *rows.context[1:]]).to_csv(index=False).encode()
    return files | create_dataset_card(configs)


def create_parquet_files(**splits):
    files = {f"data/{split}-00000-of-00001.parquet": rows.to_parquet(index=False) for split, rows in splits.items()}
    return files | create_dataset_card({"default": {split: f"data/{split}-*" for split in splits}})


def create_dataset_card(configs):
    entries = []
    for name, splits in configs.items():
        data_files = [{"split": split, "path": path} for split, path in splits.items()]
        entries.append({"config_name": name, "data_files": data_files})
    return {"README.md": f"---\n{yaml.safe_dump({'configs': entries})}---\n".encode()}
