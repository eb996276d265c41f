import pytest


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the printed IR in tests/golden")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test compiles for itself, and leaves the user's cache alone."""
    monkeypatch.setenv("SDFGJIT_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache") / "programs"))
    return folder
