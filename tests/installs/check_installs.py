"""The package as users install it. It takes minutes and needs an index, so `make test-installs` runs it alone."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import metadata
from pathlib import Path

import pytest
from installs import jobs
from support.servers import find_program, postgres_server, redis_server

pytestmark = pytest.mark.timeout(600)

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]
PYTHONS = ["3.10", "3.14"]
EXTRAS = [
    "crypto",
    "draw",
    "fleet",
    "langchain",
    "mcp",
    "otel",
    "pandas",
    "postgres",
    "prices",
    "redis",
    "remote",
    "search",
    "server",
]
BUILT_ON = {"mcp": "server"}  # which is missed first


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file that either leaves out is missed."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([*UV, "build", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl")).as_uri()


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    shutil.copy(jobs.__file__, folder)
    with postgres_server() as postgres, redis_server() as redis, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with jobs.serving("serve") as server:
            yield {"postgres": [postgres.url], "redis": [redis.url], "remote": [server]}


@pytest.fixture
def install(tmp_path, addresses):
    """Installs a requirement in a new environment, and returns what runs a job there, outside the checkout."""

    def install(python, requirement, *options):
        subprocess.run([*UV, "venv", "--python", python, tmp_path / "venv"], check=True)
        program = tmp_path / "venv" / "bin" / "python"
        subprocess.run([*UV, "pip", "install", "--python", program, requirement, *options], check=True)
        servers = [str(Path(find_program(name)).parent) for name in ("initdb", "temporal")]

        def run(job):
            folder = tmp_path / job
            folder.mkdir()
            shutil.copy(jobs.__file__, folder)
            environment = {"HOME": str(folder), "PATH": os.pathsep.join([*servers, os.defpath])}
            command = [program, "jobs.py", job, *addresses.get(job, ())]
            return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

        return run

    yield install
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


@pytest.fixture(params=["wheel", "git"])
def source(request):
    return request.getfixturevalue("wheel") if request.param == "wheel" else f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("python", PYTHONS)
def test_with_no_extra_the_core_works_and_each_missing_extra_is_named(install, python, source):
    run = install(python, f"rotonda @ {source}")
    done = run("core")
    assert done.returncode == 0, done.stderr
    for extra in sorted({*EXTRAS} - {"pandas", "search"}):  # no call of Rotonda's fails for want of these
        done = run(extra)
        assert done.returncode != 0, extra
        assert f"{BUILT_ON.get(extra, extra)!r} extra" in done.stderr, done.stderr


def test_a_server_names_the_extra_for_mcp(install, wheel):
    assert "'mcp' extra" in install(PYTHONS[-1], f"rotonda[server] @ {wheel}")("mcp").stderr


def test_every_extra_is_checked():
    declared = metadata("rotonda").get_all("Provides-Extra")
    assert sorted(declared) == ["all", *EXTRAS]


def test_the_core_works_with_the_lowest_versions_of_its_dependencies(install):
    done = install(
        PYTHONS[0], f"--requirement={ROOT / 'pyproject.toml'}", "--resolution=lowest-direct", ROOT
    )("core")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("python", PYTHONS)
def test_each_extra_alone_does_its_job(install, python, source, extra):
    if (extra, python) == ("mcp", "3.10"):
        pytest.skip("MCP needs Python 3.11")
    done = install(python, f"rotonda[{extra}] @ {source}")(extra)
    assert done.returncode == 0, done.stderr
