import pytest
from simulator.ledger import RAN_AGAIN, Ledger, check

from chaos.storm import by_thread, storm


@pytest.mark.timeout(400)
def test_a_server_and_a_fleet_keep_the_promise_through_a_round_of_faults(tmp_path):
    report = storm(tmp_path, seed=1, rounds=1, crashes=2, accepted=120)
    assert report.violations == []
    assert report.faults.total() == 8
    assert min(report.accepted.values()) >= 18


def test_a_kill_excuses_only_the_work_of_its_own_process(tmp_path):
    file, verdicts = tmp_path / "ledger", {}
    for thread in ("killed", "spared"):
        ledger = Ledger.in_file(file, thread)
        pid = int(ledger.finished("/pay").rpartition("p")[2])
        Ledger.in_file(file, pid if thread == "killed" else pid + 1).cut()
        ledger.began("/pay")
        verdicts[thread] = [violation.kind for violation in check(by_thread(file)[thread])]
    assert verdicts == {"killed": [], "spared": [RAN_AGAIN]}
