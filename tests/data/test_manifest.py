import pytest

from shoal import ShoalError
from shoal.data.labelled import list_labelled
from shoal.data.segmentation.pairs import find_pairs
from shoal.options import Options

CLEAN = "path,mask,patient,split\nimages/a.png,masks/a.png,Zoë,train\nimages/b.png,masks/b.png,007,test\n"
SAVED_AS = {
    "clean": CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "a title": f"Floods, 2020\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "letter case": CLEAN.replace("path,mask,patient,split", "Path,MASK,Patient ID,Split")
    .replace("test", "Test")
    .encode(),
    "backslashes": CLEAN.replace("/", "\\").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "labels.csv").write_bytes(SAVED_AS[form])
    assert [(pair.image, pair.mask_name, pair.subject, pair.split) for pair in find_pairs(tmp_path, None).files] == [
        (tmp_path / "images/a.png", "masks/a.png", "Zoë", "train"),
        (tmp_path / "images/b.png", "masks/b.png", "007", "test"),
    ]


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    (tmp_path / "labels.csv").write_text(CLEAN.replace("007", "酚黎躲阶"), encoding="utf-8")
    assert find_pairs(tmp_path, None).files[1].subject == "酚黎躲阶"


def test_a_path_that_no_file_can_have_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text(f"path,mask\n{'a' * 300}.png,b.png\n")
    with pytest.raises(ShoalError, match=r"labels\.csv lists 'aaa"):
        find_pairs(tmp_path, None)


def test_a_mask_goes_with_its_image_whichever_way_an_accent_is_written(tmp_path):
    for name in ("images/Zürich.png", "masks/Zu\u0308rich.png", "images/Liège.png", "masks/Lie\u0300ge_mask.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    pairing = find_pairs(tmp_path, None)
    assert (len(pairing.files), pairing.problems) == (2, [])


@pytest.mark.parametrize("again", ["ZOË", "Zoe\u0308"])
def test_the_subject_column_is_announced_and_can_be_undone(tmp_path, again):
    (tmp_path / "labels.csv").write_text(CLEAN.replace("007", again), encoding="utf-8")
    pairing = find_pairs(tmp_path, None)
    assert "'patient' keeps samples together" in pairing.notes[0]
    assert [pair.subject for pair in pairing.files] == ["Zoë", "Zoë"]
    assert [pair.subject for pair in find_pairs(tmp_path, "none").files] == ["", ""]


@pytest.mark.parametrize(
    ("text", "group", "message"),
    [
        (CLEAN.replace("test", "holdout"), None, "row 3: the split is 'holdout'"),
        (CLEAN, "patent", "Did you mean patient"),
        (CLEAN.replace("mask,", "truth,"), None, "needs a column named 'mask'"),
        (CLEAN.replace("patient", "Path"), None, "two columns named 'path'"),
        ("path,mask\n", None, "no rows"),
        ("", None, "empty"),
    ],
)
def test_a_faulty_manifest_gets_its_cause(tmp_path, text, group, message):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    with pytest.raises(ShoalError, match=message):
        find_pairs(tmp_path, group)


def labelled(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    files = list_labelled(folder, Options(), lambda path: path.suffix == ".npy").files
    return sorted((file.label, file.subject, file.split) for file in files)


def test_columns_that_go_unused_are_named(tmp_path):
    (tmp_path / "labels.csv").write_text("path,mask,age,image\na.png,m.png,7,b.png\n")
    assert find_pairs(tmp_path, None).notes == ["These columns of labels.csv are not used: age, image."]


def test_train_and_test_are_classes_beside_other_classes(tmp_path):
    signs = ["book", "test", "train"]
    assert labelled(tmp_path / "a", *(f"{sign}/signer1/0.npy" for sign in signs)) == [(s, "signer1", "") for s in signs]
    both = labelled(tmp_path / "b", *(f"{split}/{sign}/0.npy" for split in ("train", "test") for sign in signs))
    assert both == [(sign, "", split) for sign in signs for split in ("test", "train")]
    with pytest.raises(ShoalError, match="are classes or a split"):
        labelled(tmp_path / "c", "train/book/0.npy", "test/book/0.npy", "spare/0.npy")


def test_letters_in_both_cases_are_classes_of_their_own(tmp_path):
    (tmp_path / "labels.csv").write_text("path,label\n" + "".join(f"{n}.npy,{'aAbB'[n % 4]}\n" for n in range(8)))
    assert {label for label, _, _ in labelled(tmp_path)} == set("aAbB")
