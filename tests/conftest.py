"""Fixtures that several folders share. This must import neither framework."""

import os
import shutil

import pytest
import pytest_lsp
from lsprotocol import types

from tests.helpers.editors import SERVER, Editor
from tests.helpers.own_library import HEADER, OWN_RULES
from tests.helpers.projects import FIXTURES, output_of

os.environ.setdefault("GLOG_v", "3")


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(FIXTURES / "project", tmp_path / "my project")


@pytest_lsp.fixture(config=SERVER, scope="module", loop_scope="module")
async def client(lsp_client: pytest_lsp.LanguageClient):
    lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda params: None)
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client, tmp_path):
    return Editor(client, tmp_path / "my nets" / "网络.py")


@pytest.fixture
def library(tmp_path):
    """The options that add a user's library, with its rule."""
    (tmp_path / "myops.h").write_text(HEADER)
    (tmp_path / "myops.json").write_text(output_of("signatures", tmp_path / "myops.h"))
    (tmp_path / "myops.toml").write_text(OWN_RULES)
    return ["--rules", tmp_path / "myops.toml", "--signatures", tmp_path / "myops.json"]
