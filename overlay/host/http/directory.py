"""The routes of the directory: jobs, their attributes, and services."""

from collections.abc import AsyncIterator
from typing import Annotated

from msgspec import Struct

from overlay.core.attributes import Value
from overlay.directory.backend import Listing
from overlay.directory.jobs import Job, Jobs
from overlay.directory.services import ANY, Health
from overlay.host.agent import Agent
from overlay.host.http.records import Space, open_space, seconds
from overlay.host.http.routing import LongLived, Routes, about
from overlay.registry.records import Service

routes = Routes()

Attributes = dict[str, Value | None]
Name = Annotated[str, about("A service's name, or `*` for any.")]
Where = Annotated[str, about("An expression over the attributes of a service and of its host.")]
Complete = Annotated[bool, about("False if this node may be seeing only a part of its fleet.")]


class JobId(Struct):
    id: str


class JobAttribute(JobId):
    name: str
    value: Value | None


class ServiceName(Struct):
    name: str


class FoundJobs(Struct):
    jobs: list[Job]
    complete: Complete


class FoundServices(Struct):
    services: list[Service]
    complete: Complete


class OwnServices(Struct):
    services: list[Health]


class Drained(Struct):
    name: str
    drained: bool


def _found(listing: Listing[Service]) -> FoundServices:
    return FoundServices(list(listing), listing.complete)


async def _jobs(agent: Agent, namespace: str | None) -> Jobs:
    return (await open_space(agent, namespace)).jobs


@routes.add("POST", "/v1/jobs")
async def add_job(
    agent: Agent,
    id: str | None = None,
    attributes: Attributes | None = None,
    namespace: Space | None = None,
) -> Job:
    """Add a job, unless there is one with that id."""
    return await (await _jobs(agent, namespace)).add(id or "", attributes or {})


@routes.add("GET", "/v1/jobs")
async def find_jobs(
    agent: Agent, name: str, value: str, namespace: Space | None = None
) -> FoundJobs:
    """Every job whose attribute `name` has this value, in order of id."""
    found = await (await _jobs(agent, namespace)).find(name, value)
    return FoundJobs(list(found), found.complete)


@routes.add("GET", "/v1/jobs/{id}")
async def get_job(agent: Agent, id: str, namespace: Space | None = None) -> Job:
    """A job, with all its attributes."""
    return await (await _jobs(agent, namespace)).get(id)


@routes.add("DELETE", "/v1/jobs/{id}")
async def remove_job(agent: Agent, id: str, namespace: Space | None = None) -> JobId:
    """Remove a job."""
    await (await _jobs(agent, namespace)).remove(id)
    return JobId(id)


@routes.add("POST", "/v1/job-attributes/{id}")
async def add_job_attribute(
    agent: Agent, id: str, name: str, value: Value | None = None, namespace: Space | None = None
) -> JobAttribute:
    """Give a job an attribute that it lacks."""
    await (await _jobs(agent, namespace)).add_attribute(id, name, value)
    return JobAttribute(id, name, value)


@routes.add("PUT", "/v1/job-attributes/{id}")
async def update_job_attribute(
    agent: Agent, id: str, name: str, value: Value | None = None, namespace: Space | None = None
) -> JobAttribute:
    """Change an attribute that a job has."""
    await (await _jobs(agent, namespace)).update_attribute(id, name, value)
    return JobAttribute(id, name, value)


@routes.add("GET", "/v1/job-attributes/{id}")
async def get_job_attribute(
    agent: Agent, id: str, name: str, namespace: Space | None = None
) -> JobAttribute:
    """One attribute of a job."""
    return JobAttribute(id, name, await (await _jobs(agent, namespace)).get_attribute(id, name))


@routes.add("DELETE", "/v1/job-attributes/{id}")
async def remove_job_attribute(
    agent: Agent, id: str, name: str, namespace: Space | None = None
) -> JobAttribute:
    """Remove one attribute of a job."""
    await (await _jobs(agent, namespace)).remove_attribute(id, name)
    return JobAttribute(id, name, None)


@routes.add("GET", "/v1/services")
async def find_services(agent: Agent, name: Name = ANY, where: Where = "true") -> FoundServices:
    """The listed services that match, in order of name and host."""
    return _found(await agent.handle.services.find(name, where))


@routes.add("GET", "/v1/service-changes")
async def watch_services(
    agent: Agent, name: Name = ANY, where: Where = "true"
) -> AsyncIterator[FoundServices]:
    """That list now, and again whenever it changes: one JSON document a line."""
    return LongLived(agent.handle.services.watch(name, where), _found)


@routes.add("GET", "/v1/own-services", while_joining="answer")
async def own_services(agent: Agent) -> OwnServices:
    """This host's services, and why any is not listed."""
    return OwnServices(await agent.handle.services.own())


@routes.add("PUT", "/v1/drain", while_joining="answer")
async def drain(agent: Agent) -> Drained:
    """Take this host's services off the lists, also across restarts."""
    await agent.handle.drain()
    return Drained(agent.local.name, True)


@routes.add("DELETE", "/v1/drain", while_joining="answer")
async def undrain(agent: Agent) -> Drained:
    """List this host's services again."""
    await agent.handle.drain(False)
    return Drained(agent.local.name, False)


@routes.add("PUT", "/v1/services/{name}")
async def register_service(
    agent: Agent,
    name: str,
    port: int,
    attributes: Attributes | None = None,
    address: Annotated[str, about("By default, this host's own.")] | None = None,
    ttl: Annotated[float | str, about("Changes nothing: it goes with its host.")] | None = None,
    check_tcp: Annotated[bool, about("List it only while it takes connections.")] = False,
    check_http: Annotated[str, about("A path that must give a status below 400.")] | None = None,
    check_command: Annotated[list[str], about("One of `[checks]`, and arguments.")] | None = None,
) -> Service:
    """List an endpoint of this host, also across restarts, in place of any other by that name."""
    return await agent.handle.services.register(
        name,
        port,
        attributes or {},
        address=address,
        ttl=seconds(ttl),
        check_tcp=check_tcp,
        check_http=check_http,
        check_command=check_command,
    )


@routes.add("DELETE", "/v1/services/{name}")
async def unregister_service(agent: Agent, name: str) -> ServiceName:
    """Stop listing an endpoint of this host."""
    await agent.handle.services.unregister(name)
    return ServiceName(name)
