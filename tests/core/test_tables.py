import csv

from epitomic.tables import write_csv


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", ["=a", "b"], [["@cmd", -1.5], ['é, "x"\n', 2], ["\t+1", 0]])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert rows == [["'=a", "b"], ["'@cmd", -1.5], ['é, "x"\n', 2], ["'\t+1", 0]]
