"""A client for the HTTP service, which reads like the local `Router` and loads no model."""

from toolbudget.client.answers import RegistryInfo, RemoteSelection, ServiceError, ToolList
from toolbudget.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client", "RegistryInfo", "RemoteSelection", "ServiceError", "ToolList"]
