"""Clients of the HTTP service: `Client` blocks, `AsyncClient` is for asyncio."""

from urlseen.api.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
