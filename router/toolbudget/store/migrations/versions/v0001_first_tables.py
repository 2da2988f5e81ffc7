"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")

    def key(name: str) -> Column[str]:
        return Column(name, Text, primary_key=True)

    def text(name: str) -> Column[str]:
        return Column(name, Text, nullable=False)

    op.create_table("toolbudget_registries", key("name"), text("version"), text("policy"))
    position = Column("position", BigInteger, nullable=False)
    op.create_table("toolbudget_tools", key("registry"), key("digest"), position, text("definition"))
    op.create_table("toolbudget_vectors", key("key"), Column("vector", LargeBinary, nullable=False))
    op.create_table(
        "toolbudget_weights",
        key("registry"),
        key("encoder"),
        Column("last_feedback", BigInteger, nullable=False),
        Column("rows", Integer, nullable=False),
        Column("version", Text),
        Column("data", LargeBinary),
    )
    times = Column("created", Double, nullable=False), Column("revoked", Double)
    op.create_table("toolbudget_keys", key("hash"), text("name"), text("grants"), *times)
    logs = {
        "toolbudget_feedback": [text("row")],
        "toolbudget_usage": [Column("received", Double, nullable=False), text("record")],
    }
    for name, columns in logs.items():
        id = Column("id", serial, primary_key=True)
        op.create_table(name, id, text("registry"), *columns, sqlite_autoincrement=True)
        op.create_index(f"{name}_by_registry", name, ["registry", "id"])
    op.create_index("toolbudget_usage_by_age", "toolbudget_usage", ["received"])
