"""The settings and counts of hosts. The host `*` holds the defaults."""

from urlseen.api.messages import Host, HostChange, HostPage, ToListHosts
from urlseen_service.http.access import require_operator
from urlseen_service.http.routing import Call, Routes

routes = Routes()


@routes.add("GET", "/hosts")
async def list_hosts(call: Call, query: ToListHosts) -> HostPage:
    """List hosts by name, or by a count with the largest first. Pass `next` as `after` until it is null."""
    return await call.run_heavy(lambda engine: engine.host_settings().page(query))


@routes.add("GET", "/hosts/{host}")
async def get_host(call: Call) -> Host:
    """Give the settings that hold for a host, and its counts."""
    return await call.run(lambda engine: engine.host_settings().get(_host(call)))


@routes.add("PUT", "/hosts/{host}")
async def set_host(call: Call, body: HostChange) -> Host:
    """Change the settings that are given; null clears one."""
    if not body.suggested:
        require_operator(call.request, 'set a host without "suggested": true')
    return await call.run(lambda engine: engine.host_settings().change(_host(call), body))


@routes.add("DELETE", "/hosts/{host}")
async def clear_host(call: Call) -> Host:
    """Clear a host's settings, so that the defaults hold. Its URLs and counts stay."""
    return await call.run(lambda engine: engine.host_settings().clear(_host(call)))


def _host(call: Call) -> str:
    return call.request.match_info["host"]
