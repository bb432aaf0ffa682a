import pytest


@pytest.fixture(scope="session", params=["qwen3-vl", "qwen3.5"])
def folder(request, tmp_path_factory):
    pytest.importorskip("transformers")
    from tests.judges.hf.tiny_qwen import save_tiny_qwen

    return save_tiny_qwen(tmp_path_factory.mktemp("qwen"), hybrid=request.param == "qwen3.5")
