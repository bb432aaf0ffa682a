from benchmarks.soak import soak


def test_faults_and_kills_leave_every_item_once_and_correct(tmp_path):
    found = soak(tmp_path, count=300, kills=2)
    assert found["exit codes"].count(-9) == 2
    assert set(found["exit codes"]) <= {-9, 3, 0}
    assert (found["scored records"], found["distinct items"], found["correct"]) == (300, 300, 300)
    assert found["notes"] == []
