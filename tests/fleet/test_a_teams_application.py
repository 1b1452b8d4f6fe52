import psycopg
import pytest
from support import teams
from support.serving import receiver


@pytest.fixture(scope="module")
def team_fleet(fleet, tmp_path_factory):
    with receiver() as (host, got), fleet.another(tmp_path_factory.mktemp("team"), "team") as made:
        made.flags[-1], made.got = str(teams.CONFIG), got
        made.env.update(teams.SECRET, ROTONDA_ADMIN_KEY="k" * 20)
        made.worker()
        for _ in range(2):
            made.server("--question-webhook", f"http://{host}/questions")
        yield made


def test_nodes_on_a_worker_know_their_caller_and_reach_the_server(team_fleet):
    teams.check_nodes_know_their_caller(team_fleet.servers[0])


def test_two_servers_announce_each_question_once(team_fleet):
    teams.check_approvals(team_fleet.servers[1], team_fleet.got)


def test_an_answer_reaches_eager_branches_that_still_run_on_a_worker(team_fleet, tmp_path):
    teams.check_a_live_run_takes_an_answer(team_fleet.servers[0], tmp_path / "payments")


def test_without_a_key_a_token_is_not_stored_and_a_node_that_needs_it_says_so(team_fleet, thread):
    wants = {"wants": "github_token"}
    result = team_fleet.servers[0].run(thread, "caller", "/wait", teams.by("eve.red"), input=wants).json()
    assert result["__error__"]["error"] == "MissingCredentialsError"
    with psycopg.connect(team_fleet.db) as database:
        assert "never-stored" not in str(database.execute("SELECT * FROM rotonda_server_runs").fetchall())
