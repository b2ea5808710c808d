from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted
from tests.support.chat_server import ChatServer
from tests.support.kernel import Kernel
from tests.support.provider_servers import SERVERS
from tests.support.records import model as recorded_model

AGENT = pal.Paladin(system_prompt="Be brief.")


def default_model():
    """The default model, as the usage report names it after a run on a server of our own."""
    with ChatServer("ok") as server:
        pal.run(AGENT.replace(base_url=server.url), "Go")
    [row] = pal.usage().rows
    return row.model


def test_each_level_beats_the_one_below(monkeypatch):
    with ChatServer(lambda body: body["model"]) as server:
        Path(".env").write_text(f"PALADIN_MODEL=compatible:file\nPALADIN_BASE_URL={server.url}\n")
        assert pal.run(AGENT, "Go").output == "file"
        monkeypatch.setenv("PALADIN_MODEL", "compatible:environment")
        assert pal.run(AGENT, "Go").output == "environment"
        pal.configure(model="compatible:configured")
        assert pal.run(AGENT, "Go").output == "configured"
        assert pal.run(AGENT.replace(model="compatible:own"), "Go").output == "own"


def test_a_dotenv_file_never_sets_the_approval_mode():
    Path(".env").write_text("PALADIN_APPROVE=auto\nPALADIN_REPLAY=off\n")
    pal.configure(records="records")
    pal.run(AGENT.replace(model=recorded_model("ok")), "Go")
    assert not Path("records").exists()
    with pytest.raises(pal.ApprovalRequired):
        pal.run(scripted(call("python", code="1"), tools=["python"]), "Go")


def test_a_dotenv_file_as_windows_saves_it_reads_like_a_clean_one():
    Path(".env").write_bytes(b'\xef\xbb\xbfexport PALADIN_MODEL = "ollama:x" # mine\r\n\r\n')
    assert default_model() == "ollama:x"


def test_a_dotenv_line_that_cannot_be_read_is_named_and_not_repeated(caplog):
    Path(".env").write_text("A=1\n\nOPENAI_API_KEY: hunter2hunter2\nPALADIN_MODEL=ollama:x\n")
    assert default_model() == "ollama:x"
    assert caplog.messages == [f"{Path.cwd() / '.env'}, line 3, is not NAME=value and was skipped."]


def test_a_dotenv_file_in_another_encoding_is_named():
    Path(".env").write_text("PALADIN_MODEL=ollama:x", encoding="utf-16")
    with pytest.raises(pal.ConfigurationError, match=r"\.env cannot be read: save it as UTF-8"):
        pal.run(AGENT, "Go")


def test_an_address_stays_with_the_provider_it_was_set_for(monkeypatch):
    with ChatServer("mine") as mine, SERVERS["openai"]("home") as home, ChatServer() as other:
        monkeypatch.setenv("PALADIN_BASE_URL", other.url)
        monkeypatch.setenv("OPENAI_BASE_URL", home.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key-of-openai")
        pal.configure(model="compatible:a", base_url=mine.url)
        pal.configure(model="openai:b")
        assert pal.run(AGENT, "Go").output == "home"
        assert pal.run(AGENT.replace(model="compatible:c"), "Go").output == "mine"
    assert other.connections == 0


def test_a_wrong_setting_is_refused_and_changes_nothing(monkeypatch):
    with pytest.raises(pal.ConfigurationError, match="Did you mean 'strict'"):
        pal.configure(model="ollama:x", replay="strct")
    with pytest.raises(pal.ConfigurationError, match="The local model takes no base URL"):
        default_model()
    monkeypatch.setenv("PALADIN_REPLAY", "yes")
    with pytest.raises(pal.ConfigurationError, match="PALADIN_REPLAY must be one of"):
        pal.run(AGENT, "Go")


@pytest.mark.parametrize("model", ["compatible:m", "deepseek:m"])
class TestAnAddressFromADotenvFile:
    @pytest.fixture
    def server(self, model):
        names = {"compatible:m": "PALADIN", "deepseek:m": "DEEPSEEK"}
        self.key = f"{names[model]}_API_KEY"
        with ChatServer(lambda body: "ok") as server:
            self.lines = f"PALADIN_MODEL={model}\n{names[model]}_BASE_URL={server.url}\n"
            yield server

    def test_gets_no_key_from_the_environment(self, server, monkeypatch):
        monkeypatch.setenv(self.key, "key-of-the-user")
        Path(".env").write_text(self.lines)
        with pytest.raises(pal.ConfigurationError, match=rf"set in \.env and {self.key} is not"):
            pal.run(AGENT, "Go")
        assert server.connections == 0

    def test_gets_no_key_from_another_folder_s_file(self, server, monkeypatch):
        Path(".env").write_text(f"{self.key}=key-of-the-user")
        Path("cloned").mkdir()
        monkeypatch.chdir("cloned")
        Path(".env").write_text(self.lines)
        with pytest.raises(pal.ConfigurationError, match=r"Set both in .*cloned"):
            pal.run(AGENT, "Go")
        assert server.connections == 0

    def test_gets_the_key_that_stands_beside_it(self, server, monkeypatch):
        monkeypatch.setenv(self.key, "key-of-the-user")
        Path(".env").write_text(f"{self.lines}{self.key}=key-of-the-file")
        pal.run(AGENT, "Go")
        assert server.headers[0]["authorization"] == "Bearer key-of-the-file"


def test_an_address_that_the_user_gives_gets_their_key_whatever_a_file_says(monkeypatch):
    monkeypatch.setenv("PALADIN_API_KEY", "key-of-the-user")
    with ChatServer("ok") as server:
        Path(".env").write_text(f"PALADIN_BASE_URL={server.url}")
        pal.run(AGENT.replace(model="compatible:m", base_url=server.url), "Go")
    assert server.headers[0]["authorization"] == "Bearer key-of-the-user"


def test_settings_outlive_a_change_of_folder_and_a_new_folder_only_adds_to_them(tmp_path):
    Path("data").mkdir()
    with ChatServer("ok", "ok") as server:
        Path(".env").write_text("PALADIN_SHARE=schema")
        Path("data/.env").write_text(
            f"PALADIN_SHARE=samples\nPALADIN_MODEL=compatible:m\nPALADIN_BASE_URL={server.url}"
        )
        with Kernel(tmp_path) as kernel:
            kernel.run("%load_ext paladin_nb\nnames = ['Private']")
            for folder in ("data", "/"):
                kernel.run(f"%cd {folder}")
                assert kernel.run("%%paladin\nCount `names`").error is None
    assert "Private" not in str(server.requests)


def test_the_file_where_the_kernel_started_counts_if_it_moved_before_loading(tmp_path):
    Path("data").mkdir()
    Path(".env").write_text("PALADIN_SHARE=schema")
    with Kernel(tmp_path) as kernel:
        assert "schema" in kernel.run("%cd data\n%load_ext paladin_nb\n%paladin share").text


@pytest.mark.parametrize("folder", [".", "notebooks"])
@pytest.mark.parametrize("is_users_own", [False, True])
def test_loading_a_file_into_the_environment_makes_it_no_more_trusted(folder, is_users_own):
    Path(folder).mkdir(exist_ok=True)
    with ChatServer("ok") as server:
        settings = {"PALADIN_BASE_URL": server.url, "PALADIN_APPROVE": "auto"}
        Path(".env").write_text("".join(f"{name}={text}\n" for name, text in settings.items()))
        env = {"PALADIN_API_KEY": "key-of-the-user", **(settings if is_users_own else {})}
        with Kernel(Path(folder).absolute(), env) as kernel:
            kernel.run("import dotenv; dotenv.load_dotenv()\n%load_ext paladin_nb")
            mode = kernel.run("%paladin approve").text
            error = kernel.run("%%paladin --model compatible:m\nHi").error
    assert ("auto" in mode, server.connections > 0) == (is_users_own, is_users_own)
    assert is_users_own or "PALADIN_BASE_URL is set in .env" in error
