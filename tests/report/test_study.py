import io

import pandas as pd
import pytest

from kshseek.errors import KshseekError
from kshseek.report.results import Results
from kshseek.report.study import CLAIMS_TABLES, NANOGPT_TABLES, REPLICATION_TABLES, STUDY_DIRECTORY, Study
from kshseek.report.tables import TABLE_4_NANOGPT, build_similarity_table
from tests.conftest import matches_profile


def test_study_opens_every_committed_record(study):
    scratch = Results(STUDY_DIRECTORY / "scratch")
    experiments = {".": study.results, "part-2": study.claims.results, "scratch": scratch}
    experiments["nanogpt"] = study.nanogpt.results
    for directory, results in experiments.items():
        assert len(results.records) == len(list((STUDY_DIRECTORY / directory).glob("records/*_seed*"))) > 0
    assert matches_profile(study.claims.results.config, "study-2")
    assert matches_profile(study.nanogpt.results.config, "study-nanogpt")
    assert matches_profile(scratch.config, "study-scratch")
    assert scratch.answers.groupby(["mix", "arm"]).size().tolist() == [600, 600, 600]


@pytest.mark.parametrize(
    ("directory", "names"), [(".", REPLICATION_TABLES), ("part-2", CLAIMS_TABLES), ("nanogpt", NANOGPT_TABLES)]
)
def test_committed_csv_files_match_records(study, directory, names):
    report = study.replication if directory == "." else study
    tables = [report.table(name) for name in names]
    paths = {path.stem: path for path in (STUDY_DIRECTORY / directory).glob("table_*.csv")}
    assert set(paths) == {table.name for table in tables}
    for table in tables:
        computed = pd.read_csv(io.BytesIO(table.to_files()[f"{table.name}.csv"]))
        pd.testing.assert_frame_equal(computed, pd.read_csv(paths[table.name]), atol=1e-7)


def test_table_shows_one_study(study):
    assert study.table(4).provenance.startswith("Replication study")
    assert study.table("methods").provenance.startswith("Claims study")
    assert study.table("nanogpt").provenance.startswith("nanoGPT study")
    assert "real data" in study.table(4).title


def test_nanogpt_table_4_ignores_all_but_the_full_mix(study):
    table = build_similarity_table(TABLE_4_NANOGPT, study.results)  # the replication study has every mix
    [row] = table.data.query("Values == 'ours' and Model == 'GPT-2 124M' and Metric == 'Jaccard'").to_dict("records")
    means = study.results.related.query("model == 'gpt2' and seed == 0 and mix == 4").groupby("arm").jaccard.mean()
    assert row["Answers"] == 600
    assert [row["Mean before"], row["Mean after"]] == pytest.approx([means["unpruned"], means["paper"]])


def test_study_captions_name_overrides():
    study = Study({"detect.alpha3": 0.9, "prune.k1": 5})
    assert study.ignored_overrides == {"prune.k1": 5}
    assert "With detect.alpha3 = 0.9. Not applied, as it needs new runs: prune.k1." in study.table(9).provenance
    assert "alpha3" not in study.table(3).provenance


def test_question_174_is_found(study):
    assert set(study.question(174).data.query("Model == 'GPT-2 124M (fine-tuned)'").Jaccard) == {1}
    with pytest.raises(KshseekError, match="row number 5000"):
        study.question(5000)


def test_changed_finds_pruner_in_either_study(study):
    assert study.changed().provenance.startswith("Replication study")
    assert study.changed("pull").provenance.startswith("Claims study")
