"""The table of who people are at an OpenID provider."""

from datetime import datetime

from sqlmodel import Field

from orchestra.store.columns import Table


class Identity(Table, table=True):
    """Only these two claims are sure to name one person for good. A name or an e-mail address can change hands."""

    __tablename__ = "identities"

    issuer: str = Field(primary_key=True)
    subject: str = Field(primary_key=True)
    human: str = Field(foreign_key="humans.handle", unique=True)
    created_at: datetime
