"""Note since when a vector has been unused, so that it can be pruned."""

from alembic import op
from sqlalchemy import Column, Double

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("toolbudget_vectors", Column("unused_since", Double))
