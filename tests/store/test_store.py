import json
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from tests.serving import Counting, new_database, tool
from toolbudget import load_tools
from toolbudget.store import rows
from toolbudget.store.archive import export_registry
from toolbudget.store.database import Database
from toolbudget.store.editing import Edit, editing
from toolbudget.store.errors import StoreError, UnavailableError
from toolbudget.store.keys import Grant, hash_key, list_keys
from toolbudget.store.live import Registries
from toolbudget.store.tables import VERSION_TABLE, metadata, weights
from toolbudget.store.training import load_weights
from toolbudget.store.usage import read_usage

PETS = load_tools([tool("feed_cat"), tool("walk_dog"), tool("wash_car")])


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    return new_database(request.param, tmp_path)


@pytest.fixture
def database(address):
    with closing(Database(address)) as database:
        yield database


def write(registries, tools):
    with editing(registries, "pets") as edit:
        edit.replace(tools)
        return edit.save()


def ids(registries):
    return [one.id for one in registries.refresh("pets").router.tools]


def test_the_migrations_build_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_database_from_a_newer_version_is_refused_untouched(address):
    with closing(Database(address)) as database, database.writing() as connection:
        connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    before = Path(address).read_bytes() if database.is_sqlite else None
    with pytest.raises(StoreError, match="newer toolbudget"):
        Database(address)
    assert not before or Path(address).read_bytes() == before


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes " * 100)
    with pytest.raises(StoreError, match=r"notes\.txt.*not a database"):
        Database(path)
    assert path.read_text() == "my notes " * 100


@pytest.mark.parametrize(
    "address", ["sqlite://", ":memory:", "mysql://me:hunter2@localhost/a", "postgresql://me:a@hunter2@b/c"]
)
def test_other_addresses_are_refused_without_their_passwords(address):
    with pytest.raises(StoreError) as caught:
        Database(address)
    assert "hunter2" not in str(caught.value)


def test_the_first_versions_database_still_opens(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as old:
        old.executescript(Path(__file__).with_name("database-0001.sql").read_text())
    with closing(Database(path)) as database:
        registries = Registries(database, encoder := Counting())
        assert registries.refresh("pets").router.rank("take the dog out")[0].id == "walk_dog"
        load_weights(registries, "pets")
        assert registries.held("pets").router.learned.encoder == encoder.key
        export = json.loads(export_registry(database, "pets"))
        assert (len(export["tools"]), len(export["feedback"]), export["policy"]) == (3, 20, {"max_tool_tokens": 500})
        assert read_usage(database, "pets", 9)[0].tokens.tools == 700
        assert list_keys(database)[0][:2] == (hash_key("tb_example"), Grant("app", "route", ("pets",), (), ("wash_*",)))


def test_a_replica_follows_and_embeds_nothing(database):
    writer, replica = Registries(database, Counting()), Registries(database, Counting())
    changed = load_tools([tool("walk_dog", "Twice a day.")])
    for tools in (PETS, PETS[::-1], [PETS[0], *changed], [], PETS):
        write(writer, tools)
        assert list(replica.refresh("pets").router.tools) == tools
    assert (len(writer.encoder.texts), replica.encoder.texts) == (4, [])
    with editing(writer, "pets") as edit:
        edit.delete()
    assert replica.refresh("pets") is replica.held("pets") is None


def test_replicas_that_start_together_with_a_new_encoder_embed_each_tool_once(database):
    write(Registries(database, Counting()), PETS)
    replicas = [Registries(database, Counting("newer", lambda _: time.sleep(0.1))) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(ids, replicas)) == [[one.id for one in PETS]] * 3
    assert sorted(len(one.encoder.texts) for one in replicas) == [0, 0, 3]


def test_a_write_that_fails_halfway_changes_nothing(database, monkeypatch):
    registries, whole = Registries(database, Counting()), rows.write_registry
    version = write(registries, PETS).version
    monkeypatch.setattr(rows, "write_registry", lambda *arguments: whole(*arguments) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write(registries, PETS[:1])
    assert registries.held("pets").version == version
    assert len(ids(registries)) == len(ids(Registries(database, Counting()))) == 3


def test_a_writer_that_lost_its_lock_cannot_overwrite_another(database):
    registries = Registries(database, Counting())
    late = Edit(registries, "pets", write(registries, PETS))
    write(registries, PETS[:1])
    late.remove("feed_cat")
    with pytest.raises(UnavailableError, match="another writer"):
        late.save()
    assert ids(Registries(database, Counting())) == ["feed_cat"]


def test_the_commands_move_a_registry_between_databases(cli, address, examples, tmp_path, monkeypatch):
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    assert "does not exist" in cli("registry", "list")[2]
    shutil.copy(examples / "web.json", project)
    assert cli("registry", "import", "team", "web.json")[0] == 0
    (project / "team.json").write_text(export := cli("registry", "export", "team")[1])
    assert cli("registry", "list")[1].split() == ["team", "4", "tools"]
    monkeypatch.setenv("TOOLBUDGET_DATABASE", address)
    assert cli("registry", "import", "team", "team.json")[0] == 0
    assert cli("registry", "export", "team")[1] == export
    assert "--replace" in cli("registry", "import", "team", examples)[2]
    assert cli("registry", "import", "team", examples, "--replace")[0] == 0
    assert cli("registry", "export", "absent")[0] == 2


def test_weights_that_cannot_be_read_do_not_keep_a_replica_behind(database, caplog):
    write(registries := Registries(database, Counting()), PETS)
    row = {"registry": "pets", "encoder": "counting", "last_feedback": 1, "rows": 1, "version": "v", "data": b"broken"}
    with database.writing() as connection:
        connection.execute(weights.insert(), row)
    load_weights(registries, "pets")
    assert (registries.held("pets").weights, registries.held("pets").router.learned) == ("v", None)
    assert "without what was learned" in caplog.text
