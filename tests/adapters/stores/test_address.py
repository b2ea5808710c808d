import subprocess
import sys

import pytest

import paladin_nb as pal
from paladin_nb.adapters.stores import open_garrison, open_registry
from tests.support.stored_samples import TOOLS
from tests.support.stores import parse_address


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("", "not the URL of a store"),
        (None, "not the URL of a store"),
        ("talk.db", "sqlite:///FILE"),
        ("ada:hunter2@db.invalid/class", "not the URL of a store"),
        ("postgress://ada:hunter2@db.invalid", "Did you mean 'postgres"),
        ("mysql://ada:hunter2@db.invalid", "no store for mysql://"),
        ("sqlite://", "three slashes"),
        ("sqlite://talk.db", "three slashes"),
        ("sqlite:///:memory:", "three slashes"),
        ("sqlite:///talk.db?mode=ro", "only option"),
        ("sqlite:///talk.db?timeout=0", "in seconds"),
        ("redis://db.invalid?timeout=soon", "in seconds"),
        ("redis://:hunter2@db.invalid/class", "/NUMBER"),
        ("redis://", "redis://HOST"),
        ("redis+ssl://:hunter2@db.invalid", "rediss:// for TLS"),
        ("postgresql://ada:hunter2", "bad host or port"),
        ("postgresql://ada:hunter2/x@db.invalid", "%2F"),
        ("postgresql://ada:12/hunter2@db.invalid", "%2F"),
        ("postgresql://ada:12#hunter2@db.invalid", "%23"),
        ("postgresql://ada:[hunter2@db.invalid", "%5B"),
        ("consol://db.invalid/tools", "Did you mean 'consul"),
        ("http://db.invalid:8500", "consul://HOST:PORT/PREFIX"),
        ("consul://db.invalid:8500", "consul://HOST:PORT/PREFIX"),
        ("consul:///tools", "consul://HOST:PORT/PREFIX"),
        ("consul://db.invalid/a/../b", "The prefix is words"),
        ("consul://db.invalid/a//b", "The prefix is words"),
        ("consul://db.invalid/a%3Fb", "The prefix is words"),
        ("consul+https://db.invalid/tools", "consuls:// for TLS"),
        ("consul://hunter2@db.invalid/tools", "CONSUL_HTTP_TOKEN"),
        ("consul://:hunter2@db.invalid/tools", "CONSUL_HTTP_TOKEN"),
        ("consul://db.invalid/tools?token=hunter2", "CONSUL_HTTP_TOKEN"),
    ],
)
def test_a_bad_url_is_refused_in_one_line_without_its_password(url, said):
    with pytest.raises(pal.ConfigurationError, match=said) as refusal:
        open_registry(url)
    assert "\n" not in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__context__ is None


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "PostgreSQL+psycopg2"])
def test_the_usual_forms_of_a_url_are_understood(scheme):
    address = parse_address(f" {scheme}://ada:p@ss%2F@[::1]:6000/class?sslmode=require&timeout=2\n")
    assert (address.kind, address.password, address.timeout) == ("postgresql", "p@ss/", 2)
    assert address.options == (("sslmode", "require"),)
    assert str(address).endswith("://[::1]:6000/class")


def test_a_password_is_in_no_repr_and_no_message_of_a_driver():
    url = "postgresql://ada:hunter2@db.invalid/class?sslpassword=hunter3"
    address = parse_address(url)
    shown = [address, open_registry(url), open_garrison(url, "a")]
    assert "hunter" not in repr(shown) + address.conceal("refused hunter2 and 'hunter3'")


def test_a_conversation_needs_a_name():
    with pytest.raises(pal.ConfigurationError, match="needs a name"):
        open_garrison("sqlite:///talk.db", " ")


async def test_a_relative_file_stays_where_it_was_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry = open_registry("sqlite:///my tööls #1.db")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    await registry.register(TOOLS[0])
    assert (tmp_path / "my tööls #1.db").stat().st_size


def test_opening_loads_no_driver_and_makes_no_file(tmp_path):
    code = f"""
import sys
from paladin_nb.adapters.stores import open_garrison, open_registry
for url in ({f"sqlite:///{tmp_path}/a.db"!r}, "postgresql://db.invalid", "redis://db.invalid"):
    open_registry(url), open_garrison(url, "talk")
open_registry("consul://db.invalid/tools")
assert not sys.modules.keys() & ["sqlalchemy", "psycopg", "redis", "consul"]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not [*tmp_path.iterdir()]
