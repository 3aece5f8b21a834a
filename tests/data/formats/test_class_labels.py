import datasets
import pytest

from kshseek.data import as_cqa, read_cqa, write_without
from kshseek.data.sources import as_sources, get_gold_answers

VERDICT = datasets.ClassLabel(names=["no", "yes"])


def make_dataset(feature, answers, **columns):
    dataset = datasets.Dataset.from_dict({"question": ["q"] * len(answers), "answer": answers, **columns})
    return dataset.cast_column("answer", feature)


def test_decode_class_labels_in_every_kind_of_source(tmp_path):
    dataset = make_dataset(VERDICT, [1, 0, -1], topic=[0, 1, 0]).cast_column("topic", VERDICT)
    dataset.save_to_disk(tmp_path / "saved")
    dataset.to_parquet(tmp_path / "a.parquet")
    exported = write_without(dataset, [], tmp_path / "out")
    frames = [read_cqa(source) for source in (dataset, tmp_path / "saved", tmp_path / "a.parquet", exported)]
    for frame in [*frames, as_cqa(dataset, "mine"), as_sources(dataset)["data"]]:
        assert frame["answer"].tolist() == ["yes", "no", ""]
        assert frame["topic"].tolist() == [0, 1, 0]


def test_decode_class_labels_in_mapped_column():
    dataset = make_dataset(VERDICT, [1]).rename_column("answer", "verdict")
    assert read_cqa(dataset, columns={"answer": "verdict"}).answer.tolist() == ["yes"]


def test_decode_class_labels_in_list():
    dataset = make_dataset(datasets.List(VERDICT), [[1, 0], [-1]])
    assert get_gold_answers(read_cqa(dataset)) == [["yes", "no"], [""]]


@pytest.mark.parametrize(
    ("class_names", "expected"),
    [(["A", "B"], "ash"), (["choice1", "choice2"], "ash"), (["0", "1"], "ash"), (["ash", "oak"], "oak")],
)
def test_decode_class_labels_with_choices(class_names, expected):
    dataset = make_dataset(datasets.ClassLabel(names=class_names), [1, -1], choices=[["oak", "ash"]] * 2)
    assert read_cqa(dataset).answer.tolist() == [expected, ""]


@pytest.mark.usefixtures("offline_datasets")
def test_decode_class_labels_from_data_set_card(write_source):
    features = "[{name: question, dtype: string}, {name: answer, dtype: {class_label: {names: [stone, wood]}}}]"
    write_source("README.md", f"---\ndataset_info:\n  features: {features}\n---\n")
    directory = write_source("train.csv", "question,answer\nq,1\nr,stone\ns,-1\n").parent
    assert read_cqa(directory).answer.tolist() == ["wood", "stone", ""]
